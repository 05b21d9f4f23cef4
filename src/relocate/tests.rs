use super::*;

#[test]
fn every_padded_path_is_as_long_as_the_prefix() {
    assert_eq!(PREFIX.len(), 320);
    assert_eq!(padded(Path::new("/forge")).unwrap(), Path::new(PREFIX));
    for length in 1..=312 {
        let directory = format!("/{}", &"a/".repeat(200)[..length - 1]) + "b";
        let path = padded(Path::new(&directory)).unwrap().into_os_string().into_string().unwrap();
        assert_eq!((path.len(), unpadded(&path)), (320, directory.as_str()));
        assert!(path.split('/').all(|name| name.len() <= 255) && !path.ends_with('/'));
    }
    assert!(padded(Path::new(&"/a".repeat(157))).unwrap_err().to_string().contains("longer than 313 bytes"));
}
