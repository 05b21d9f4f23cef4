use super::*;

#[test]
fn lfs_files_are_fetched_and_verified() {
    let repositories = Repositories::default();
    let object = repositories.point("r", "kernels/a.db", "kernels");
    repositories.point("r", "copy.db", "kernels");
    repositories.point("r", "fixture.txt", "untracked");
    repositories.point("r", "deep/b.bin", "weights");
    repositories.commit("r", &format!("{TRACK}; echo 'b.bin filter=lfs' > deep/.gitattributes"));
    let server = repositories.serve();
    let whole = cold(&server.url("r"), "main").unwrap();
    assert_eq!([whole.get("kernels/a.db"), whole.get("copy.db")], [Some(&file("kernels")); 2]);
    assert_eq!(whole.get("deep/b.bin"), Some(&file("weights")));
    assert_eq!(cold(&local(&repositories, "r"), "main").unwrap(), whole);
    let pointers = Machine::default().fetch(&GitSource { lfs: false, ..source(&server.url("r"), "main") }).unwrap();
    assert_eq!(pointers.get("fixture.txt"), whole.get("fixture.txt"));
    assert_ne!(pointers.get("copy.db"), whole.get("copy.db"));

    fs_err::write(&object, "KERNELS").unwrap();
    assert_says(cold(&server.url("r"), "main"), &["`copy.db` does not match its pointer"]);
    fs_err::remove_file(&object).unwrap();
    assert_says(cold(&server.url("r"), "main"), &["`copy.db`", "Object does not exist"]);
    assert_says(cold(&local(&repositories, "r"), "main"), &["`copy.db`", "git lfs fetch"]);
}

#[test]
fn a_committed_lfsconfig_names_the_server() {
    let repositories = Repositories::default();
    let server = repositories.serve();
    repositories.point("elsewhere", "a.db", "kernels");
    fs_err::remove_file(repositories.point("r", "a.db", "kernels")).unwrap();
    let url = server.url("elsewhere.git/info/lfs");
    for key in ["lfs.url", "remote.origin.lfsurl"] {
        repositories.commit("r", &format!("{TRACK}; rm -f .lfsconfig; git config -f .lfsconfig {key} {url}"));
        assert_eq!(cold(&server.url("r"), "main").unwrap().get("a.db"), Some(&file("kernels")), "{key}");
    }
}

#[test]
#[ignore = "needs git-lfs; run scripts/test"]
fn what_the_real_git_lfs_commits_is_read() {
    let repositories = Repositories::default();
    repositories
        .commit("r", "(git lfs install --local; git lfs track 'a b.db') > /dev/null; printf kernels > 'a b.db'");
    assert!(repositories.run("r", "git show 'HEAD:a b.db'").starts_with("version "));
    assert_eq!(cold(&local(&repositories, "r"), "main").unwrap().get("a b.db"), Some(&file("kernels")));
}

#[test]
fn old_padded_empty_and_quoted_pointers_are_followed_and_an_extension_is_named() {
    let repositories = Repositories::default();
    for path in ["old.db", "padded.db", "deep/a b.bin"] {
        repositories.point("r", path, "kernels");
    }
    fs_err::remove_file(repositories.point("r", "empty.db", "")).unwrap();
    let edits = r#"sed -i s/git-lfs/hawser/ old.db; sed -i '1s/^/\n/; s/$/\r/' padded.db
                   echo '"a b.bin" filter=lfs' > deep/.gitattributes"#;
    repositories.commit("r", &format!("{TRACK}; {edits}"));
    let server = repositories.serve();
    let whole = cold(&server.url("r"), "main").unwrap();
    assert_eq!(["old.db", "padded.db", "deep/a b.bin"].map(|path| whole.get(path)), [Some(&file("kernels")); 3]);
    assert_eq!(whole.get("empty.db"), Some(&file("")));
    repositories.commit("r", "sed -i '1a ext-0-crypt sha256:00' old.db");
    assert_says(cold(&server.url("r"), "main"), &["`old.db` needs the LFS extension `crypt`"]);
}

#[test]
fn a_batch_that_is_too_large_is_halved_and_an_expired_address_is_renewed() {
    let repositories = Repositories::default();
    ["a", "b", "c"].iter().for_each(|name| drop(repositories.point("r", &format!("{name}.db"), name)));
    repositories.commit("r", TRACK);
    let (backend, expired) = (repositories.handler("http"), AtomicBool::new(true));
    let server = Server::new(move |request| {
        let is_download = request.method == "GET" && request.path().contains("/lfs/");
        match memchr::memmem::find_iter(&request.body, b"\"oid\"").count() {
            2.. => Response::status(413),
            _ if is_download && expired.swap(false, Ordering::Relaxed) => Response::status(403),
            _ => backend(request),
        }
    });
    let whole = cold(&server.url("r"), "main").unwrap();
    assert!(["a", "b", "c"].iter().all(|name| whole.get(format!("{name}.db")) == Some(&file(name))));
}

#[test]
fn a_server_s_reason_for_refusing_is_shown() {
    let repositories = Repositories::default();
    repositories.point("r", "a.db", "kernels");
    repositories.commit("r", TRACK);
    let backend = repositories.handler("http");
    let server = Server::new(move |request| {
        if !request.path().contains("/lfs/") {
            return backend(request);
        }
        let mut refusal = Response::ok(r#"{"message": "This repository is over its quota."}"#);
        refusal.status = 403;
        refusal
    });
    assert_says(cold(&server.url("r"), "main"), &["`a.db`", "403", "over its quota"]);
}
