//! The executor that sends jobs to remotes, and tries again when one dies.

use std::io::{self, BufReader, Write};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use super::launch::Launch;
use super::order::{Made, Order};
use super::slots::Slots;
use super::transfer::Link;
use super::wire::{self, Event, Frame, Packet, Receiver, Sender, as_broken, out_of_turn};
use crate::action::{Action, Declaration, Task};
use crate::ccache::CompilerCache;
use crate::digest::Key;
use crate::exec::{ExecError, Executor, LocalExecutor, Product, Resources, Visit};
use crate::project::RemoteConfig;
use crate::report::{Message, Progress, Silent, Unit, message};
use crate::store::StoreError;

const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_secs(1);

/// Builds go to the remotes, and so do tests that need a GPU if a remote has one. Other jobs are
/// short, and stay here unless this machine cannot run them.
pub struct RemoteExecutor {
    local: LocalExecutor,
    slots: Slots,
}

/// How one attempt went wrong.
enum Setback {
    /// Another would end the same way.
    Final(ExecError),
    /// The job died, or never began.
    Lost(Message),
}

impl RemoteExecutor {
    pub fn new(local: LocalExecutor, remotes: Vec<RemoteConfig>) -> Self {
        Self { local, slots: Slots::new(remotes) }
    }

    fn stays_here(&self, declared: &Declaration, name: &str) -> bool {
        match declared.task {
            Task::Build(_) => false,
            Task::Shell => true,
            Task::Test(_) if declared.gpu => !self.slots.have_gpu(),
            Task::Test(_) => !matches!(self.local.admit(declared, name), Err(ExecError::NoSandbox { .. })),
            Task::Ask(_) | Task::InstallDebs(_) | Task::Python(_) => self.local.admit(declared, name).is_ok(),
        }
    }

    fn order(&self, action: &Action, resources: &Resources, remote: &RemoteConfig) -> Order {
        Order {
            action: action.clone(),
            name: resources.name.to_owned(),
            label: format!("{} on {}", resources.label, remote.name),
            reason: resources.reason.clone(),
            store: remote.store.clone(),
            isolation: self.local.isolation(),
            jobs: remote.jobs,
            memory_per_job: resources.memory_per_job,
            log: resources.log,
            log_path: self.local.store.log_path(resources.log),
            workspace: resources.workspace,
            resume: resources.resume,
            compiler_cache: resources.compiler_cache.map(|cache| cache.key),
            slicing: resources.slicing.clone(),
            from_host: resources.from_host.clone(),
        }
    }

    fn attempt(&self, remote: &RemoteConfig, order: &Order, cache: Option<&CompilerCache>) -> Result<Product, Setback> {
        let refused = |why: Message| Setback::Final(ExecError::Refused(why.after(format!("on {}: ", remote.name))));
        let (launch, input, output) =
            Launch::start(remote, &order.name, self.local.host.env(), self.local.reporter.clone()).map_err(
                |error| {
                    refused(
                        message!("{error}").hint("install it on this machine, or correct the [[remote]] in forge.toml"),
                    )
                },
            )?;
        let mut output = BufReader::new(output);
        let greeting = wire::read_greeting(&mut output);
        let talked = match &greeting {
            Some(version) if *version == wire::version() => {
                let receiver = Receiver::new(move || Frame::read(&mut output), self.listener(order));
                Some(self.talk(&mut Link { sender: Sender::new(input), receiver }, order, cache))
            }
            _ => {
                drop((input, output));
                None
            }
        };
        let ending = launch.finish();
        let same_version = "put a copy of this forge there, and name it with the remote's `forge`";
        match (greeting, talked) {
            (None, _) => Err(Setback::Lost(
                message!("forge did not start on {} {ending}", remote.name)
                    .hint(same_version)
                    .hint("its launcher must work with no password, and pass standard input and output through"),
            )),
            (Some(theirs), None) => {
                Err(refused(message!("forge is {theirs} there, and {} here", wire::version()).hint(same_version)))
            }
            (_, Some(Ok(product))) => Ok(product),
            (_, Some(Err(StoreError::Io(error) | StoreError::Input(error)))) => {
                if let Some(why) = error.get_ref().and_then(|inner| inner.downcast_ref::<Message>()) {
                    return Err(refused(why.clone()));
                }
                let fate = as_broken(&error).map(|cause| match cause.kind() {
                    io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => "died".to_owned(),
                    _ => format!("was given up, because {cause}"),
                });
                Err(fate.map_or(Setback::Final(error.into()), |it| {
                    Setback::Lost(message!("{} {it} {ending}", order.label))
                }))
            }
            (_, Some(Err(error))) => Err(Setback::Final(error.into())),
        }
    }

    fn talk(&self, link: &mut Link, order: &Order, cache: Option<&CompilerCache>) -> Result<Product, StoreError> {
        let store = &*self.local.store;
        link.sender.packet(&Packet::Order(Box::new(order.clone())))?;
        loop {
            match (link.receiver.packet()?, cache) {
                (Packet::Lacking(trees), _) if trees.iter().all(|tree| order.trees().contains(tree)) => {
                    trees.into_iter().try_for_each(|tree| link.send_tree(store, &store.require(tree)?))?;
                    if let Some(cache) = cache {
                        link.send_entries(cache, &Vec::from_iter(cache.list().into_iter().map(|entry| entry.path)))?;
                    }
                }
                (Packet::Entries(names), Some(cache)) => {
                    link.receive_entries(cache, &names, SystemTime::now())?.iter().for_each(|hit| cache.note_use(hit));
                }
                (Packet::Made(Made { tree, resumed, is_unkeyed, timings }), _) => {
                    return Ok(Product { tree: link.receive_tree(store, tree)?, resumed, is_unkeyed, timings });
                }
                _ => return Err(out_of_turn().into()),
            }
        }
    }

    /// Shows the far side's news as this machine's own, and keeps the log here.
    fn listener<'a>(&'a self, order: &'a Order) -> impl FnMut(Event) -> io::Result<()> + Send + 'a {
        let (reporter, mut log) = (&*self.local.reporter, None);
        let mut progress: Box<dyn Progress> = Box::new(Silent);
        move |event| {
            match event {
                Event::Status { verb, subject } => reporter.status(&verb, &subject),
                Event::Started { verb, subject } => {
                    progress = reporter.start(&verb, &subject, Unit::Steps);
                    log = Some(self.local.store.begin_log(order.log).map_err(io::Error::other)?);
                }
                Event::Total(total) => progress.set_total(total),
                Event::Advanced(amount) => progress.advance(amount),
                Event::Warning(warning) => reporter.warn(&warning),
                Event::Failed(why) => return Err(io::Error::other(why)),
                Event::Output(line) => {
                    reporter.output(&order.name, &line);
                    log.iter_mut().try_for_each(|log| log.write_all(format!("{line}\n").as_bytes()))?;
                }
            }
            Ok(())
        }
    }
}

impl Executor for RemoteExecutor {
    /// A remote says for itself what it cannot run.
    fn admit(&self, declared: &Declaration, name: &str) -> Result<(), ExecError> {
        if self.stays_here(declared, name) { self.local.admit(declared, name) } else { Ok(()) }
    }

    fn run(&self, action: &Action, mut resources: Resources) -> Result<Product, ExecError> {
        if self.stays_here(&action.declared, resources.name) {
            return self.local.run(action, resources);
        }
        drop(resources.share.take());
        let (mut attempt, mut lost) = (1, Vec::new());
        loop {
            let slot = self.slots.take(action.declared.gpu, &lost);
            let order = self.order(action, &resources, slot.remote);
            match self.attempt(slot.remote, &order, resources.compiler_cache) {
                Ok(product) => return Ok(product),
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Lost(why)) if attempt == ATTEMPTS => {
                    return Err(ExecError::Lost(why.after(format!("after {ATTEMPTS} attempts, "))));
                }
                Err(Setback::Lost(why)) => {
                    let first_line = why.text().lines().next().unwrap_or_default();
                    self.local.reporter.warn(&message!("{first_line}; trying again"));
                }
            }
            lost.push(slot.remote.name.as_str());
            drop(slot);
            std::thread::sleep(PAUSE * attempt);
            attempt += 1;
        }
    }

    fn enter(&self, action: &Action, resources: Resources, visit: &Visit) -> Result<ExitStatus, ExecError> {
        self.local.enter(action, resources, visit)
    }

    fn has_stopped_build(&self, workspace: Key) -> bool {
        self.local.has_stopped_build(workspace)
    }
}
