use super::*;
use crate::support::repository::{Deb, Repository, Signer};

const IN_2020: &str = "--faked-system-time 20200101T000000!";

fn repository() -> Repository {
    Repository::flat(&[Deb::new("a", "1").file("a", "a")])
}

fn wanted(repository: &Repository) -> AptSource {
    source(&["a"], signed(&file_url(repository.path()), "./"))
}

fn lock(repository: &Repository) -> Result<AptPin, String> {
    World::default().pin(&wanted(repository))
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn an_expired_key_is_refused_until_it_is_extended_and_a_lock_needs_none() {
    let (repository, signer) = (repository(), Signer::generate(IN_2020, "rsa2048 sign 1y"));
    repository.sign_with(&signer, IN_2020);
    let old = signer.public_key();
    assert_says(&lock(&repository).unwrap_err(), &[&signer.fingerprint, "expired on 2020-12-31", "hint: "]);

    signer.gpg(&format!("--quick-set-expire {} 2y", signer.fingerprint));
    repository.write("key.asc", old + &signer.public_key());
    assert!(lock(&repository).is_ok());
    repository.write("key.asc", signer.public_key());
    let pin = lock(&repository).unwrap();
    assert_eq!(pin.signed_by, [&*signer.fingerprint]);

    repository.bash("rm key.asc *Release* Packages.gz");
    assert_eq!(World::default().fetch(&wanted(&repository), &pin).unwrap().len(), 1);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_subkey_signs_for_its_key_until_it_expires_or_is_revoked() {
    let (repository, signer) = (repository(), Signer::generate(IN_2020, "ed25519 cert never"));
    signer.gpg(&format!("{IN_2020} --quick-add-key {} ed25519 sign 1y", signer.fingerprint));
    let subkey = signer.fingerprints().remove(1);
    repository.sign_with(&signer, IN_2020);
    assert_says(&lock(&repository).unwrap_err(), &[&subkey, "expired"]);

    signer.gpg(&format!("--quick-set-expire {} never {subkey}", signer.fingerprint));
    repository.write("key.asc", signer.public_key());
    assert_eq!(lock(&repository).unwrap().signed_by, [&*signer.fingerprint]);

    signer.gpg(&format!("--command-fd 0 --edit-key {} <<<$'key 1\\nrevkey\\ny\\n0\\n\\ny\\nsave'", signer.fingerprint));
    repository.write("key.asc", signer.public_key());
    assert_says(&lock(&repository).unwrap_err(), &[&subkey, "is revoked"]);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_revoked_key_is_refused_even_beside_an_older_copy() {
    let (repository, signer) = (repository(), Signer::default());
    repository.sign(&signer);
    let old = signer.public_key();
    let certificate = crate::support::material::bash(signer.home(), "cat openpgp-revocs.d/*.rev");
    repository.write("key.asc", old.clone() + &certificate.replace(":-----", "-----"));
    assert_says(&lock(&repository).unwrap_err(), &["is revoked"]);
    signer.gpg("--import <(sed 's/^:-----/-----/' openpgp-revocs.d/*.rev)");
    repository.write("key.asc", old + &signer.public_key());
    assert_says(&lock(&repository).unwrap_err(), &[&signer.fingerprint, "is revoked"]);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_key_file_may_be_binary_or_hold_several_keys_or_be_saved_on_windows() {
    let (repository, signer, other) = (repository(), Signer::default(), Signer::default());
    repository.sign(&signer);
    let mut source = wanted(&repository);
    let path = repository.path().join("key.asc").display().to_string();
    source.repository.key = Some(path.clone());
    repository
        .write("key.asc", format!("\u{feff}{}{}", other.public_key(), signer.public_key()).replace('\n', " \r\n"));
    assert!(World::default().pin(&source).is_ok());
    signer.gpg(&format!("-o {path} --export"));
    assert!(World::default().pin(&source).is_ok());
    repository.write("key.asc", "<html>");
    assert_says(&World::default().pin(&source).unwrap_err(), &[&path, "holds no OpenPGP public key"]);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn an_unsigned_release_or_an_unknown_key_is_refused_by_name() {
    let (repository, signer, other) = (repository(), Signer::default(), Signer::default());
    repository.sign(&signer).write("key.asc", other.public_key());
    assert_says(
        &lock(&repository).unwrap_err(),
        &["InRelease", "unknown key", &signer.fingerprint, &other.fingerprint],
    );
    repository.release("");
    assert_says(&lock(&repository).unwrap_err(), &["/Release is refused: it is not signed"]);
    repository.bash("cp Release InRelease");
    assert_says(&lock(&repository).unwrap_err(), &["/InRelease is refused: it is not signed"]);
    assert!(World::default().pin(&source(&["a"], trusted(&file_url(repository.path())))).is_ok());
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn an_altered_release_is_refused_in_either_form() {
    let (repository, signer) = (repository(), Signer::default());
    repository.sign(&signer).bash("echo 'Origin: Another' >>InRelease");
    assert_says(&lock(&repository).unwrap_err(), &["InRelease is refused"]);
    repository.sign(&signer).bash("sed -i 's/^Date:/Data:/' InRelease Release");
    assert_says(&lock(&repository).unwrap_err(), &["/InRelease is refused: it was altered"]);
    repository.bash("rm InRelease");
    assert_says(&lock(&repository).unwrap_err(), &["/Release is refused: it was altered"]);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_weak_or_lapsed_signature_and_a_lapsed_release_are_refused() {
    let (repository, signer) = (repository(), Signer::generate(IN_2020, "rsa2048 sign never"));
    assert_says(&lock(repository.sign_with(&signer, "--digest-algo SHA1")).unwrap_err(), &["too weak"]);
    let for_a_day = format!("{IN_2020} --default-sig-expire 1d");
    assert_says(&lock(repository.sign_with(&signer, &for_a_day)).unwrap_err(), &["has expired"]);
    repository.release("Valid-Until: Thu, 02 Jan 2020 03:04:05 UTC\n").sign(&signer);
    assert_says(&lock(&repository).unwrap_err(), &["was valid until 2020-01-02T03:04:05Z"]);
    assert!(lock(repository.release("Valid-Until: Fri, 1 Jan 2100 00:00:00 +0000\n").sign(&signer)).is_ok());
}

/// NVIDIA's and AMD's keys are such.
#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_key_that_certifies_itself_with_sha1_still_signs() {
    let signer = Signer::generate("--allow-weak-key-signatures --cert-digest-algo SHA1", "rsa2048 sign never");
    assert_says(&signer.gpg("--export | gpg --homedir \"$PWD\" --list-packets"), &["digest algo 2,"]);
    assert_eq!(lock(repository().sign(&signer)).unwrap().signed_by, [signer.fingerprint.as_str()]);
}

#[test]
#[ignore = "needs debian-archive-keyring and gpg; run scripts/test"]
fn each_of_debians_real_keys_is_known_as_debians() {
    use crate::source::apt::keyring::Keyring;
    use crate::source::apt::snapshot::Distribution;
    let path = "/usr/share/keyrings/debian-archive-keyring.gpg";
    let keyring = Keyring::load(&World::default().fetcher(), path).unwrap();
    let listing = Signer::default().gpg(&format!("--with-colons --show-keys {path} | grep -A2 ^pub"));
    let keys: Vec<_> = listing.lines().filter_map(|line| Some(line.strip_prefix("fpr:")?.trim_matches(':'))).collect();
    assert!(!keys.is_empty());
    for key in keys {
        assert_eq!(Distribution::of_key_owners(&keyring.owners(key)), Some(Distribution::Debian), "{key}");
    }
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn each_algorithm_that_gpg_has_is_checked_or_named_as_lacking() {
    let repository = repository();
    // gpg escapes the dash, and leaves the blanks out of what it signs.
    repository.release("Origin: blanks \t\n-Dash: x\n");
    for (algorithm, hash) in [
        ("rsa1024", "SHA224"),
        ("rsa3072", "SHA512"),
        ("dsa1024", "SHA256"),
        ("dsa2048", "SHA384"),
        ("nistp256", "SHA512"),
        ("nistp384", "SHA384"),
        ("nistp521", "SHA512"),
        ("secp256k1", "SHA256"),
        ("ed25519", "SHA512"),
    ] {
        let signer = Signer::generate("", &format!("{algorithm} sign never"));
        repository.sign_with(&signer, &format!("--digest-algo {hash} --textmode"));
        for file in ["InRelease", "Release"] {
            assert_eq!(lock(&repository).unwrap().signed_by, [&*signer.fingerprint], "{algorithm} in {file}");
            repository.bash(&format!("cp {file} old; sed -i s/^Date:/Data:/ {file}"));
            assert_says(&lock(&repository).unwrap_err(), &["it was altered"]);
            repository.bash(&format!("mv old {file}; rm -f InRelease"));
        }
    }
    let signer = Signer::generate("", "brainpoolP256r1 sign never");
    assert_says(&lock(repository.sign(&signer)).unwrap_err(), &["that forge lacks"]);
    let critical = "--sig-notation '!a@example.invalid=b'";
    assert_says(&lock(repository.sign_with(&Signer::default(), critical)).unwrap_err(), &["that forge lacks"]);
}

#[test]
fn a_key_of_version_6_signs_and_nothing_around_the_signed_part_is_taken() {
    use crate::source::apt::keyring::{Keyring, Signed};
    let ([file, key], mut keyring) = (VERSION_6, Keyring::default());
    keyring.add(key.as_bytes());
    let read = |file: &str| {
        let signed = Signed::inline(file.as_bytes()).ok()?;
        keyring.verify(&signed, std::time::SystemTime::now()).ok().map(|_| signed.into_text())
    };
    for same in [file.to_owned(), format!("\n{}", file.replace('\n', " \r\n"))] {
        assert_eq!(read(&same).unwrap(), b"Origin: tests\r\n- dash\r\nSuite: stable\r\n");
    }
    let header = file.replacen("-----\n", "-----\nSuite: other\n", 1);
    let others = [format!("A: b\n{file}"), format!("{file}A: b\n"), format!("{file}{file}"), header];
    for other in others.into_iter().chain([file.replace("stable", "stabile"), file.replace("- - dash", "- dash")]) {
        assert_eq!(read(&other), None, "{other}");
    }
}

proptest::proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn a_damaged_key_or_signature_causes_no_panic(damage in proptest::collection::vec((0..2000usize, 0..=255u8), 1..4)) {
        let mut input = crate::source::apt::fuzz::openpgp::seeds().remove(0);
        let length = input.len();
        damage.into_iter().for_each(|(at, byte)| input[at % length] = byte);
        crate::source::apt::fuzz::openpgp::run(&input);
    }
}
