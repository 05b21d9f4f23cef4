//! `forge remote-job`: taking one order, and carrying it out with this machine's own executor.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use super::order::{Made, Order};
use super::transfer::Link;
use super::wire::{Event, Frame, Packet, Receiver, Sender, out_of_turn};
use crate::action::key_of;
use crate::ccache::{CompilerCache, RECENT};
use crate::environment::Environment;
use crate::exec::{Budget, ExecError, Executor, LocalExecutor, Product, Resources};
use crate::host::{self, Host};
use crate::report::{AnyError, Message, Progress, Reporter, Unit};
use crate::store::{Store, StoreError};
use crate::tree::TreePath;

/// How often, at most, new objects are sent back while the job runs.
const SEND_EVERY: Duration = Duration::from_secs(2);
/// A scheduler that ends a job signals all of its processes, in any order. A build that fails waits
/// so long to see whether this one is next, since that is no fault of the build's.
const SIGNAL_DELAY: Duration = Duration::from_millis(300);

/// What the command line knows of the far machine.
pub struct Surroundings<'a> {
    pub env: Environment,
    /// Where the store is, given the order's setting.
    pub store_path: &'a dyn Fn(Option<PathBuf>) -> Result<PathBuf, AnyError>,
    /// Called from another thread when the near side is gone.
    pub hang_up: fn() -> !,
}

/// An error is the link's. Any other goes to the near side.
pub fn serve(
    mut input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    surroundings: Surroundings,
) -> Result<(), StoreError> {
    let (sender, (frames, received), hang_up) = (Sender::new(output), mpsc::sync_channel(8), surroundings.hang_up);
    sender.greet()?;
    std::thread::Builder::new().spawn(move || {
        while Frame::read(&mut input).is_ok_and(|frame| frames.send(frame).is_ok()) {}
        hang_up()
    })?;
    let receiver = Receiver::new(move || received.recv().map_err(io::Error::other), |_| Ok(()));
    let mut link = Link { sender, receiver };
    let Packet::Order(order) = link.receiver.packet()? else { return Err(out_of_turn().into()) };

    let answer = || {
        let store = Arc::new(Store::open(&(surroundings.store_path)(order.store.clone())?)?);
        let Product { tree, resumed, is_unkeyed, timings } = carry_out(&mut link, &store, &order, surroundings.env)?;
        link.sender.packet(&Packet::Made(Made { tree: tree.id(), resumed, is_unkeyed, timings }))?;
        Ok::<_, AnyError>(link.send_tree(&store, &tree)?)
    };
    let Err(error) = answer() else { return Ok(()) };
    link.sender.event(&Event::Failed(Message::of(&*error)));
    // The near side reads that only once it has sent all that it was sending.
    loop {
        link.receiver.discard()?;
    }
}

fn carry_out(link: &mut Link, store: &Arc<Store>, order: &Order, env: Environment) -> Result<Product, ExecError> {
    let reporter = Arc::new(Forwarder(link.sender.clone()));
    let jobs = jobs(order, &env);
    let host = Arc::new(Host::new(with_host_id(env, order), Path::new("/").into(), store.clone(), reporter.clone()));
    let executor = LocalExecutor::new(store.clone(), host, reporter, order.isolation);
    executor.admit(&order.action.declared, &order.name)?;
    let cache = order.compiler_cache.map(|key| CompilerCache::open(store, key)).transpose()?;
    receive_inputs(link, store, order, cache.as_ref())?;

    let resources = Resources {
        reason: order.reason.clone(),
        workspace: order.workspace,
        resume: order.resume,
        compiler_cache: cache.as_ref(),
        slicing: order.slicing.clone(),
        from_host: order.from_host.clone(),
        ..Resources::new(&order.name, order.label.clone(), order.log, jobs)
    };
    let (running, ended) = mpsc::channel::<()>();
    let known = cache.as_ref().map(last_uses).unwrap_or_default();
    let product = std::thread::scope(|scope| {
        let sending = scope.spawn(|| cache.as_ref().map_or(Ok(()), |cache| keep_sending(link, cache, known, ended)));
        let product = executor.run(&order.action, resources);
        drop(running);
        sending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| product)
    })?;
    product.map_err(|error| match error {
        ExecError::Failed { what, recipe, status, tail, mut hints, .. } => {
            std::thread::sleep(SIGNAL_DELAY);
            // The last is how to enter the directory, which is on this machine and not the user's.
            hints.pop();
            ExecError::Failed { what, recipe, status, tail, log: order.log_path.clone(), hints }
        }
        other => other,
    })
}

/// Jobs that share a store take turns, so the later ones find most of it there.
fn receive_inputs(
    link: &mut Link,
    store: &Store,
    order: &Order,
    cache: Option<&CompilerCache>,
) -> Result<(), StoreError> {
    let _turn = store.lock(key_of("receiving", &order.trees()), || ())?;
    let mut lacking = Vec::new();
    for tree in order.trees() {
        lacking.extend(store.tree(tree)?.is_none().then_some(tree));
    }
    link.sender.packet(&Packet::Lacking(lacking.clone()))?;
    lacking.into_iter().try_for_each(|tree| link.receive_tree(store, tree).map(drop))?;
    let Some(cache) = cache else { return Ok(()) };
    let Packet::Entries(names) = link.receiver.packet()? else { return Err(out_of_turn().into()) };
    Ok(link.receive_entries(cache, &names, SystemTime::now() - RECENT).map(drop)?)
}

/// Names each entry that the job makes or uses, until it has `ended`.
fn keep_sending(
    link: &mut Link,
    cache: &CompilerCache,
    mut known: HashMap<TreePath, SystemTime>,
    ended: mpsc::Receiver<()>,
) -> io::Result<()> {
    let mut pause = SEND_EVERY;
    loop {
        let is_last = ended.recv_timeout(pause) != Err(mpsc::RecvTimeoutError::Timeout);
        let started = Instant::now();
        let now = last_uses(cache);
        // Listing a large cache on NFS is slow.
        pause = SEND_EVERY.max(10 * started.elapsed());
        let used = now.iter().filter(|(path, used)| known.get(*path) != Some(used)).map(|(path, _)| path.clone());
        let used = Vec::from_iter(used);
        if !used.is_empty() {
            link.send_entries(cache, &used)?;
        }
        known = now;
        if is_last {
            return Ok(());
        }
    }
}

fn last_uses(cache: &CompilerCache) -> HashMap<TreePath, SystemTime> {
    cache.list().into_iter().map(|entry| (entry.path, entry.used)).collect()
}

/// Slurm may give a job a part of a node without binding it to that part.
fn jobs(order: &Order, env: &Environment) -> usize {
    let processors = crate::parallel::cores();
    let allotted = env.get("SLURM_CPUS_ON_NODE").and_then(|count| count.parse().ok()).unwrap_or(processors);
    let jobs = order.jobs.map_or(processors.min(allotted), usize::from);
    jobs.min(Budget::new(jobs, host::memory).jobs_in_memory(order.memory_per_job, 0)).max(1)
}

/// Whoever names a remote vouches that it is like their own machine, unless it has an id of its own.
fn with_host_id(env: Environment, order: &Order) -> Environment {
    let id = order.action.declared.host.as_ref().and_then(|host| host.id.as_ref());
    match id.filter(|_| env.get("FORGE_HOST_ID").is_none()) {
        Some(id) => env.iter().chain([("FORGE_HOST_ID".as_ref(), id.as_ref())]).collect(),
        None => env,
    }
}

struct Forwarder(Sender);

impl Reporter for Forwarder {
    fn status(&self, verb: &str, subject: &str) {
        self.0.event(&Event::Status { verb: verb.to_owned(), subject: subject.to_owned() });
    }

    fn warn(&self, message: &Message) {
        self.0.event(&Event::Warning(message.clone()));
    }

    fn start(&self, verb: &str, subject: &str, _: Unit) -> Box<dyn Progress> {
        self.0.event(&Event::Started { verb: verb.to_owned(), subject: subject.to_owned() });
        Box::new(Self(self.0.clone()))
    }

    fn output(&self, _: &str, line: &str) {
        self.0.event(&Event::Output(line.to_owned()));
    }
}

impl Progress for Forwarder {
    fn set_total(&self, total: u64) {
        self.0.event(&Event::Total(total));
    }

    fn advance(&self, amount: u64) {
        self.0.event(&Event::Advanced(amount));
    }
}
