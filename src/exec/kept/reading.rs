//! Seeing which sources a build opens while it configures. Only Linux can tell.

use std::collections::BTreeSet;
use std::path::Path;

use crate::tree::TreePath;

/// Runs `job`. As soon as that makes the file `marker`, `note` gets the files below `top` that were opened
/// before. It is not called if any may have been missed.
#[cfg(unix)]
pub(super) fn until<T>(
    top: &Path,
    marker: &Path,
    note: impl FnOnce(BTreeSet<TreePath>) + Send,
    job: impl FnOnce() -> T,
) -> T {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    let begin = || {
        let (queue, mut directories) = (inotify::init(CreateFlags::CLOEXEC).ok()?, HashMap::new());
        let found = walkdir::WalkDir::new(top).into_iter().filter_entry(|found| found.file_type().is_dir());
        for directory in found.collect::<Result<Vec<_>, _>>().ok()? {
            let path = TreePath::from_native(directory.path().strip_prefix(top).ok()?).ok()?;
            directories.insert(inotify::add_watch(&queue, directory.path(), WatchFlags::OPEN).ok()?, path);
        }
        let end = inotify::add_watch(&queue, marker.parent()?, WatchFlags::CREATE).ok()?;
        Some((queue, directories, end))
    };
    let Some((queue, directories, end)) = begin() else { return job() };
    let listen = || {
        let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
        let (mut events, mut opened) = (inotify::Reader::new(&queue, &mut buffer), BTreeSet::new());
        loop {
            let event = match events.next() {
                Err(rustix::io::Errno::INTR) => continue,
                event => event.ok().filter(|event| !event.events().contains(ReadFlags::QUEUE_OVERFLOW))?,
            };
            let name = event.file_name().and_then(|name| name.to_str().ok());
            if event.wd() != end {
                opened.extend(directories.get(&event.wd()).zip(name).and_then(|(parent, name)| parent.join(name).ok()));
            } else if marker.ends_with(name?) {
                // Some file systems accept a watch and report nothing.
                return opened.iter().any(|path| path.file_name() == "CMakeLists.txt").then_some(opened);
            }
        }
    };
    std::thread::scope(|scope| {
        // With no thread there is no note.
        std::thread::Builder::new().spawn_scoped(scope, || listen().map(note)).ok();
        let ran = job();
        // This sends an event with no name, which ends the listening.
        inotify::remove_watch(&queue, end).ok();
        ran
    })
}

#[cfg(not(unix))]
pub(super) fn until<T>(_: &Path, _: &Path, _: impl FnOnce(BTreeSet<TreePath>) + Send, job: impl FnOnce() -> T) -> T {
    job()
}
