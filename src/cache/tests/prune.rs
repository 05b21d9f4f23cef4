use std::time::{Duration, SystemTime};

use super::*;
use crate::cache::prune::Pruned;

const DAY: Duration = Duration::from_secs(86_400);

fn backdate(path: &Path, days: u32) {
    std::fs::File::open(path).unwrap().set_modified(SystemTime::now() - days * DAY).unwrap();
}

impl Shelf {
    fn push_days_ago(&self, runner: &Runner, built: &Built, days: u32) -> u64 {
        let bytes = runner.upload(built);
        backdate(&self.record(built), days);
        backdate(&self.part(built, 0), days);
        bytes
    }

    fn prune(&self, retention: Retention) -> Result<Pruned, CacheError> {
        self.runner().caches.prune(&self.place.configs[0].url, &retention)
    }
}

#[test]
fn old_results_go_unless_the_project_uses_them() {
    let shelf = Shelf::new();
    let runner = shelf.runner();
    let [old, need, mut used, new] = ["old", "need", "used", "new"].map(|name| runner.small(name));
    used.record.needs.insert("need".into(), need.tree.id());
    let sizes = [(&old, 40), (&need, 40), (&used, 40), (&new, 1)]
        .map(|(built, days)| shelf.push_days_ago(&runner, built, days));
    let freed_bytes = sizes[0];
    let expected = Pruned { records: 1, packs: 1, freed_bytes, kept_bytes: sizes.iter().sum::<u64>() - freed_bytes };

    let retention = Retention { older_than: Some(30 * DAY), keep: [used.key].into(), ..Retention::default() };
    assert_eq!(shelf.prune(Retention { dry_run: true, ..retention.clone() }).unwrap(), expected);
    assert_eq!(shelf.count(""), 9);
    assert_eq!(shelf.prune(retention).unwrap(), expected);
    let reader = shelf.runner();
    assert!(reader.gets(&used) && reader.gets(&new) && reader.gets(&need) && !reader.gets(&old));
    reader.assert_quiet();
}

#[test]
fn the_oldest_results_go_until_the_rest_fit() {
    let shelf = Shelf::new();
    let runner = shelf.runner();
    let results = [1, 3, 2].map(|days| (runner.small(&days.to_string()), days));
    let total: u64 = results.iter().map(|(built, days)| shelf.push_days_ago(&runner, built, *days)).sum();
    assert_eq!(shelf.prune(Retention { max_size: Some(total), ..Retention::default() }).unwrap().freed_bytes, 0);
    shelf.prune(Retention { max_size: Some(total - 1), ..Retention::default() }).unwrap();
    assert_eq!(results.map(|(built, _)| shelf.runner().gets(&built)), [true, false, true]);
}

#[test]
fn orphans_go_but_not_a_push_under_way_or_a_strangers_file() {
    let shelf = Shelf::new();
    let runner = shelf.runner();
    let [orphan, under_way, dangling, damaged] = ["a", "b", "c", "d"].map(|name| runner.small(name));
    for (built, days) in [(&orphan, 1), (&under_way, 0), (&dangling, 0), (&damaged, 1)] {
        shelf.push_days_ago(&runner, built, days);
    }
    [shelf.record(&orphan), shelf.record(&under_way), shelf.part(&dangling, 0)].iter().for_each(|path| delete(path));
    cut(&shelf.record(&damaged));
    for name in [".forge-unfinished-1", "pack-of-notes", "record-of-notes"] {
        fs_err::write(shelf.root.path().join(name), "x").unwrap();
        backdate(&shelf.root.path().join(name), 9);
    }
    let pruned = shelf.prune(Retention::default()).unwrap();
    assert_eq!((pruned.records, pruned.packs), (2, 2));
    assert!(shelf.part(&under_way, 0).exists());
    assert_eq!((shelf.count("pack-"), shelf.count("record-"), shelf.count(".")), (2, 1, 0));
}

#[test]
fn nothing_is_pruned_beside_a_record_of_a_newer_format() {
    let shelf = Shelf::new();
    let runner = shelf.runner();
    let built = runner.small("zlib");
    shelf.push_days_ago(&runner, &built, 9);
    edit(&shelf.record(&built), |bytes| bytes["forge-record ".len()] += 1);
    assert!(matches!(shelf.prune(Retention::default()), Err(CacheError::Newer { .. })));
    assert_eq!(shelf.count(""), 3);
}
