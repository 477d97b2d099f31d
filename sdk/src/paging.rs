use crate::{Error, Result};

/// One page of a listing.
#[derive(Debug)]
#[allow(clippy::exhaustive_structs, reason = "a helper's argument, and no part of the contract")]
pub struct Page<T> {
    /// It may be empty even when more pages follow.
    pub items: Vec<T>,
    /// The token, marker or URL of the next page. An empty one ends the listing too.
    pub next: Option<String>,
}

/// Reads every page, or fails: the controller would take a part of a listing for the whole.
///
/// `fetch` gets `None` first, then each page's [`Page::next`].
///
/// ```
/// use coven_sdk::testing::Script;
/// use coven_sdk::{Page, Request, json, paged};
///
/// #[derive(serde::Deserialize)]
/// struct Servers { names: Vec<String>, next: Option<String> }
///
/// let cloud = Script::start();
/// cloud.expect("GET /servers").json(200, json!({"names": ["a"], "next": "2"}));
/// cloud.expect("GET /servers?page=2").json(200, json!({"names": ["b"]}));
///
/// let names = paged(|next| {
///     let request = Request::get("https://cloud.test/servers").query_if("page", next);
///     let page: Servers = request.call()?.json()?;
///     Ok(Page { items: page.names, next: page.next })
/// })?;
/// assert_eq!(names, ["a", "b"]);
/// # Ok::<(), coven_sdk::Error>(())
/// ```
pub fn paged<T>(mut fetch: impl FnMut(Option<&str>) -> Result<Page<T>>) -> Result<Vec<T>> {
    let Page { mut items, mut next } = fetch(None)?;
    let mut seen = Vec::new();
    while let Some(token) = next.filter(|token| !token.is_empty()) {
        if seen.contains(&token) {
            return Err(Error::transient(
                "the cloud's listing leads back to a page that it has already sent",
            ));
        }
        let page = fetch(Some(&token))?;
        items.extend(page.items);
        next = page.next;
        seen.push(token);
    }
    Ok(items)
}
