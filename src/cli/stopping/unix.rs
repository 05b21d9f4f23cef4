use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Has `work` done when the process is asked to end, which it then does as it would have. Further
/// signals change nothing: runners and `timeout` send several.
pub fn before_ending(work: impl Fn() + Send + Sync + 'static) -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM].into_iter().filter(is_heeded))?;
    let wait = move || {
        for signal in signals.forever() {
            work();
            signal_hook::low_level::emulate_default_handler(signal).ok();
        }
    };
    std::thread::Builder::new().spawn(wait).map(drop)
}

/// Not one that forge was started to ignore, as by `nohup`.
fn is_heeded(signal: &libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action this only reads the present one.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(*signal, std::ptr::null(), &mut present) == 0 && present.sa_sigaction != libc::SIG_IGN
    }
}
