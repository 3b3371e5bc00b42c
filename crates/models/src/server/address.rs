//! What follows the scheme in a server's name: its URLs, and its tokenizer.

use reqwest::Url;
use unloop_core::{Result, mistake, require};

pub struct Address<'a> {
    /// Each ends in a slash, so that the API's paths can be joined to it.
    pub urls: Vec<Url>,
    pub tokenizer: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub fn parse(name: &'a str, key_variable: &str) -> Result<Self> {
        let (list, tokenizer) = name.split_once('#').unwrap_or((name, ""));
        // A model's name is written into every record.
        require!(
            !may_hold_secret(name),
            "a server's URL may hold no user name, password or query; put a key in {key_variable}"
        );
        let mut urls = Vec::new();
        for written in list.split(',').map(str::trim) {
            let url = parse_url(written)
                .ok_or_else(|| mistake!("`{written}` is not a URL like http://localhost:8000"))?;
            require!(!urls.contains(&url), "it lists {url} twice; remove one");
            urls.push(url);
        }
        Ok(Self { urls, tokenizer: Some(tokenizer.trim()).filter(|name| !name.is_empty()) })
    }
}

/// People copy the base URL of an OpenAI client, which ends in `/v1`.
fn parse_url(written: &str) -> Option<Url> {
    let base = written.trim_end_matches('/');
    let url = Url::parse(&format!("{}/", base.strip_suffix("/v1").unwrap_or(base))).ok()?;
    (matches!(url.scheme(), "http" | "https") && written.contains("://")).then_some(url)
}

/// Whether a name has a URL with a user name, a password or a query.
pub fn may_hold_secret(name: &str) -> bool {
    let before_tokenizer = name.split('#').next().unwrap_or(name);
    before_tokenizer.contains(['@', '?'])
        && (name.contains("//") || before_tokenizer.matches(':').count() > 1)
}

#[test]
fn urls_are_read_as_people_copy_them() {
    let address = Address::parse("http://a:1/v1/, https://b/llm#org/name@v2", "KEY").unwrap();
    assert_eq!(address.urls.iter().map(Url::as_str).collect::<Vec<_>>(), ["http://a:1/", "https://b/llm/"]);
    assert_eq!(address.tokenizer, Some("org/name@v2"));
    for refused in ["localhost:8000", "", "http://a,http://a/", "http://me:pw@a", "http://a?key=1", "ftp://a"]
    {
        assert!(Address::parse(refused, "KEY").is_err(), "{refused}");
    }
}
