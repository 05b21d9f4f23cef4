//! An index's page of links, in HTML.

use url::Url;

/// The link to `file`. A page from the network cannot name a file of this machine.
pub(super) fn link_to(file: &str, html: &str, address: &Url) -> Option<Url> {
    let base = targets(html, "base").next().and_then(|base| address.join(&base).ok());
    let base = base.as_ref().unwrap_or(address);
    let is_wanted = |link: &Url| {
        let name = percent_encoding::percent_decode_str(link.path().rsplit('/').next().unwrap_or_default());
        name.decode_utf8_lossy() == file && (link.scheme() != "file" || address.scheme() == "file")
    };
    let mut link = targets(html, "a").filter_map(|target| base.join(&target).ok()).find(is_wanted)?;
    link.set_fragment(None);
    Some(link)
}

/// The `href` of each such element.
fn targets<'a>(html: &'a str, element: &'a str) -> impl Iterator<Item = String> + 'a {
    html.split('<').skip(1).filter_map(move |tag| {
        let (_, attributes) =
            tag.split_once(char::is_whitespace).filter(|(name, _)| name.eq_ignore_ascii_case(element))?;
        let lower = attributes.to_ascii_lowercase();
        let starts_word = |at: &usize| *at == 0 || lower[..*at].ends_with([' ', '\t', '\r', '\n', '"', '\'']);
        let mut starts = lower.match_indices("href").map(|(at, _)| at).filter(starts_word);
        let value = starts.find_map(|at| attributes[at + "href".len()..].trim_start().strip_prefix('='))?.trim_start();
        let value = match value.chars().next()? {
            quote @ ('"' | '\'') => value[1..].split(quote).next()?,
            _ => value.split([' ', '\t', '\r', '\n', '>']).next()?,
        };
        Some(quick_xml::escape::unescape(value).map_or_else(|_| value.to_owned(), Into::into))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn link(html: &str) -> Option<String> {
        link_to("a-1+cu.whl", html, &Url::parse("https://index.test/simple/a/").unwrap()).map(Into::into)
    }

    #[test]
    fn links_are_read_as_indexes_write_them() {
        for (html, expected) in [
            (r#"<a data-requires-python=">=3" href="../a-1%2Bcu.whl#sha256=00">"#, "index.test/simple/a-1%2Bcu.whl"),
            ("<A\r\nHREF = '//files.test/a-1&#43;cu.whl?a=1&amp;b=2'>", "files.test/a-1+cu.whl?a=1&b=2"),
            ("<base href=/whl/><a href=a-1+cu.whl.metadata><a href=a-1+cu.whl>x</a>", "index.test/whl/a-1+cu.whl"),
        ] {
            assert_eq!(link(html), Some(format!("https://{expected}")));
        }
        assert_eq!(link("<a href='file:///etc/a-1+cu.whl'><a data-href='a-1+cu.whl'><link href='a-1+cu.whl'>"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn no_text_before_a_link_hides_it(noise in "(<a |href|HREF|=|'|\"|>|İ|é| |&|;|/){0,24}") {
            let html = format!("{noise}<a href='a-1+cu.whl'>");
            prop_assert!(link(&html).is_some());
        }
    }
}
