use std::sync::OnceLock;

use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

static WORK: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

pub fn before_ending(work: impl Fn() + Send + Sync + 'static) -> std::io::Result<()> {
    /// Windows calls it on a thread of its own, and ends the process when it gives 0.
    extern "system" fn handler(_: u32) -> i32 {
        WORK.get().inspect(|work| work());
        0
    }
    WORK.get_or_init(|| Box::new(work));
    // SAFETY: the handler lasts as long as the process.
    if unsafe { SetConsoleCtrlHandler(Some(handler), 1) } == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
