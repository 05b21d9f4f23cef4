//! Repositories and addresses that git takes, besides the usual ones.

use super::*;

fn machine_with_git() -> Machine {
    Machine { variables: vec![("PATH", std::env::var("PATH").unwrap())], ..Machine::default() }
}

#[test]
fn a_server_whose_own_repository_is_shallow_serves_its_commits() {
    let repositories = Repositories::default();
    let commits = ["1", "2", "3"].map(|text| repositories.commit("r", &format!("printf {text} > f")));
    repositories.run("r", "git clone -q --depth 2 file://$PWD ../shallow");
    let server = repositories.serve();
    assert_eq!(cold(&server.url("shallow"), "main"), Ok(tree(&["f = 3"])));
    assert_eq!(cold(&server.url("shallow"), &commits[1]), Ok(tree(&["f = 2"])));
}

#[test]
fn old_modes_empty_trees_and_malformed_authors_check_out_as_in_git() {
    let repositories = Repositories::default();
    let script = r#"
        write() { git hash-object -w --stdin --literally -t $1; }
        entry() { printf "$1 $2\\0"; printf "$(sed 's/../\\x&/g' <<< $3)"; }
        blob=$(printf a | write blob)
        tree=$({ entry 100664 a $blob; entry 040000 e $(: | write tree); entry 120777 l $blob; } | write tree)
        commit=$(printf "tree $tree\nauthor nobody 1 +0000\ncommitter <x> 1 +051800\n\nx\n" | write commit)
        git update-ref refs/heads/main $commit; git tag -a v1 -m one main
        git reset -q --hard; ls; readlink l"#;
    assert_eq!(repositories.run("r", script), "a\nl\na");
    let server = repositories.serve();
    for url in [server.url("r"), local(&repositories, "r")] {
        assert_eq!(cold(&url, "v1"), Ok(tree(&["a = a", "l -> a"])));
    }
}

#[test]
fn a_local_path_may_leave_out_dot_git() {
    let repositories = Repositories::default();
    repositories.commit("r.git", "touch f");
    assert_eq!(cold(&local(&repositories, "r"), "main"), Ok(tree(&["f"])));
}

#[test]
fn a_local_repository_that_libgit2_cannot_open_is_read_through_git() {
    let repositories = Repositories::default();
    repositories.point("r", "a.db", "kernels");
    repositories.commit("r", TRACK);
    // Git has this extension for tests. It stands for reftable, which older versions cannot make.
    repositories.run("r", "git config core.repositoryformatversion 1; git config extensions.noop-v1 true");
    let source = source(&local(&repositories, "r"), "main");
    assert_says(Machine::default().fetch(&source), &["`git` is not on PATH"]);
    assert_eq!(machine_with_git().fetch(&source).unwrap().get("a.db"), Some(&file("kernels")));
}

#[test]
fn sha_256_repositories_and_partial_clones_are_named() {
    let repositories = Repositories::default();
    repositories.commit("r", "touch f; git init -q -b main --object-format=sha256 ../new");
    repositories.commit("new", "touch f");
    let server = repositories.serve();
    for url in [server.url("new"), local(&repositories, "new")] {
        assert_says(cold(&url, "main"), &["by SHA-256"]);
    }
    repositories.commit("r", "echo x > f; git config uploadpack.allowFilter true");
    repositories.run("r", "git clone -q --no-checkout --filter=blob:none file://$PWD ../partial");
    assert_says(machine_with_git().fetch(&source(&local(&repositories, "partial"), "main")), &["partial clone"]);
}

#[test]
fn brackets_in_an_ssh_address_hold_a_port_or_an_ipv6_address() {
    for (url, destination, host, port) in [
        ("[git@h:2222]:a/b", "git@h", "h", Some(2222)),
        ("git@[::1]:a/b", "git@::1", "[::1]", None),
        ("git@h:a/b", "git@h", "h", None),
    ] {
        let Ok(Location::Ssh(ssh)) = Location::parse(url) else { panic!("{url}") };
        assert_eq!((&*ssh.destination, &*ssh.host(), ssh.port, &*ssh.path), (destination, host, port, "a/b"));
        assert_eq!(location::submodule_url(url, "../c"), Some(url.replace("/b", "/c")));
    }
}
