//! Answers a registry's `WWW-Authenticate`.

use reqwest::header::HeaderValue;
use serde_json::Value;

use super::{Reference, header};
use crate::{
    Error, Fault,
    http::{Http, Request},
    login::Login,
};

const LONGEST_ANSWER: u64 = 1 << 20;

/// The `Authorization` to try next, if there is one.
///
/// The login goes to the token service that the registry names, even on another host: the registry could have had
/// it by asking for basic authentication.
pub fn answer(
    http: &Http,
    reference: &Reference,
    login: Option<&Login>,
    actions: &str,
    challenges: &str,
) -> Result<Option<HeaderValue>, Error> {
    let authorization = login.map_or(Ok(None), Login::header)?;
    let challenge = header::bearer(challenges).unwrap_or_default();
    let Some(realm) = challenge.parameter("realm").filter(|_| !matches!(login, Some(Login::Bearer(_))))
    else {
        return Ok(authorization);
    };
    let own = format!("repository:{}:{actions}", reference.repository);
    let scopes = scopes(challenge.parameter("scope").unwrap_or_default(), &own);
    let service = challenge.parameter("service").map(|service| ("service", service)).into_iter();
    let mut request = Request::get(reference.registry.follow(realm, None)?, LONGEST_ANSWER);
    if let Some(Login::Refresh(token)) = login {
        let scopes = scopes.join(" ");
        let fields = service.chain([("scope", scopes.as_str())]);
        let grant = [("grant_type", "refresh_token"), ("client_id", "parrel"), ("refresh_token", token)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields.chain(grant)).finish();
        request = request.posting("application/x-www-form-urlencoded", form.into_bytes());
    } else {
        let fields = service.chain(scopes.into_iter().map(|scope| ("scope", scope)));
        request.address.url.query_pairs_mut().extend_pairs(fields);
        request.authorization = authorization;
    }
    let grant = http.download(&request)?;
    parrel_memory::expect_json(&grant);
    let grant: Value = serde_json::from_slice(&grant).unwrap_or_default();
    let token =
        ["token", "access_token"].iter().find_map(|name| grant[name].as_str().filter(|t| !t.is_empty()));
    let token = token.ok_or_else(|| Error::new(Fault::Refused, &request.address, "it gave no token"))?;
    Login::Bearer(token.into()).header()
}

/// The registry's own word comes first: a proxy may know the repository by another name. Ours is added so that one
/// token serves a whole push.
fn scopes<'a>(named: &'a str, own: &'a str) -> Vec<&'a str> {
    let parts = |scope: &'a str| scope.rsplit_once(':').unwrap_or((scope, ""));
    let is_covered = |scope: &&'a str| {
        let ((resource, actions), (own_resource, own_actions)) = (parts(scope), parts(own));
        resource == own_resource && actions.split(',').all(|one| own_actions.split(',').any(|own| own == one))
    };
    named.split_whitespace().filter(|scope| !is_covered(scope)).chain([own]).collect()
}
