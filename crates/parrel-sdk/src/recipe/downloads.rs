//! What one add-on downloads: its source, and whatever that refers to.

use std::{collections::HashMap, rc::Rc, time::Duration};

use jiff::SignedDuration;
use parrel_engine::{Cause, Context, Problem};
use parrel_semver::Version;
use parrel_source::{Access, Credentials, GitRef, Location, Reach};

use super::{
    Job,
    copy::{Copy, Reader},
    references,
    spec::{Holder, Source},
};
use crate::{
    given,
    remotes::{Asker, Key},
};

const DEFAULT_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_hours(24 * 365);
const MOST: usize = 100;

pub struct Downloads {
    pub reader: Rc<Reader>,
    /// Nothing for a source that is not downloaded.
    source: Option<Location>,
    access: Access,
    /// A plan may render several times, and must see the same copies each time.
    copies: HashMap<Key, Rc<Copy>>,
    pub warnings: Vec<String>,
}

pub fn location(source: &Source) -> Result<Option<Location>, Problem> {
    if let Some(git) = &source.git {
        let reference =
            match [&git.branch, &git.tag, &git.commit].map(|it| given(it.as_ref()).map(String::from)) {
                [None, None, None] => GitRef::Head,
                [Some(branch), None, None] => GitRef::Branch(branch),
                [None, Some(tag), None] => GitRef::Tag(tag),
                [None, None, Some(commit)] => GitRef::Commit(commit),
                _ => {
                    return Err(Problem::invalid(
                        "spec.source.git",
                        "give at most one of branch, tag and commit",
                    ));
                }
            };
        return Ok(Some(Location::Git { url: git.url.trim().into(), reference }));
    }
    let chart = source.chart.as_ref().map(|chart| Location::Chart {
        repo: chart.repo.trim().into(),
        name: chart.name.trim().into(),
        version: given(chart.version.as_ref()).unwrap_or_default().into(),
    });
    Ok(chart.or_else(|| source.url.as_ref().map(|url| Location::Url(url.trim().into()))))
}

pub fn interval(text: Option<&str>) -> Result<Duration, Problem> {
    let Some(text) = text else { return Ok(DEFAULT_INTERVAL) };
    let interval = text.parse::<SignedDuration>().ok().and_then(|it| Duration::try_from(it).ok());
    let interval = interval.filter(|it| *it >= SHORTEST_INTERVAL).map(|it| it.min(LONGEST_INTERVAL));
    interval
        .ok_or_else(|| Problem::invalid("spec.interval", "must be a time of at least a second, such as 10m"))
}

fn access(job: &Job, context: &Context) -> Result<Access, Problem> {
    const FIELD: &str = "spec.source.secretRef";
    let (source, mut access) = (&job.spec.source, Access::default());
    if job.is_tenants {
        access.reach = Reach::Guarded { allowed: job.sources.allowed_to_tenants.clone() };
    }
    access.public_key = given(source.public_key.as_ref()).map(Into::into);
    access.authorities = given(source.ca_bundle.as_ref()).map(|pem| format!("{pem}\n").into());
    let Some(reference) = &source.secret_ref else { return Ok(access) };
    let secret =
        references::need(job, FIELD, Holder::Secret, &reference.name, reference.namespace.as_ref(), context)?;
    // A file that was made with `echo` ends in a newline.
    let text =
        |key: &str| Some(String::from_utf8_lossy(secret.get(key)?).trim_end_matches(['\r', '\n']).to_owned());
    // Some hosts of git take a token only with its owner's name.
    let password = text("password").or_else(|| text("token").filter(|_| source.git.is_some()));
    let basic = text("username").zip(password);
    access.credentials = (secret.get(".dockerconfigjson").cloned().map(Credentials::DockerConfig))
        .or(basic.map(|(username, password)| Credentials::Basic { username, password }))
        .or_else(|| text("token").map(Credentials::Token))
        .or_else(|| text("bearerToken").map(Credentials::Bearer));
    match secret.get("ca.crt") {
        Some(pem) => access.authorities.get_or_insert_default().extend(pem),
        None if access.credentials.is_none() => {
            let cause = "has none of username and password, token, .dockerconfigjson and ca.crt";
            return Err(Problem::invalid(FIELD, format!("Secret {} {cause}", reference.name)));
        }
        None => {}
    }
    Ok(access)
}

impl Downloads {
    pub fn new(job: &Job, context: &Context) -> Result<Self, Problem> {
        let source = location(&job.spec.source)?;
        let asker = Asker {
            interval: interval(given(job.spec.interval.as_ref()))?,
            resource: job.owner.clone(),
            tenant: job.is_tenants.then(|| job.home.into()),
            request: job.request.map(Into::into),
            replan: context.replan(),
        };
        let (reader, access) =
            (Rc::new(Reader::new(job.sources.remotes.clone(), asker)), access(job, context)?);
        Ok(Self { reader, source, access, copies: HashMap::new(), warnings: Vec::new() })
    }

    pub fn source(&mut self, context: &mut Context) -> Result<Rc<Copy>, Problem> {
        let source =
            self.source.clone().ok_or_else(|| Problem::invalid("spec.source", "it has no address"))?;
        self.get("spec.source", (source, self.access.clone()), context)
    }

    /// A chart's dependency or a remote base. A password goes only where the source itself is.
    pub fn further(
        &mut self,
        subject: &str,
        location: &Location,
        context: &mut Context,
    ) -> Result<Rc<Copy>, Problem> {
        let nowhere = Location::Url(String::new());
        let access = self.access.onward(self.source.as_ref().unwrap_or(&nowhere), location);
        self.get(subject, (location.clone(), access), context)
    }

    fn get(&mut self, subject: &str, key: Key, context: &mut Context) -> Result<Rc<Copy>, Problem> {
        if let Some(copy) = self.copies.get(&key) {
            return Ok(copy.clone());
        } else if self.copies.len() >= MOST {
            return Err(Problem::invalid(subject, format!("the package needs more than {MOST} downloads")));
        }
        let got = self.reader.remotes.get(subject, &key, &self.reader.asker)?;
        self.warnings.extend(got.warning.clone().filter(|warning| !self.warnings.contains(warning)));
        let is_source = self.source.as_ref() == Some(&key.0);
        let copy = Copy::open(&self.reader, subject, key.clone(), got.fetched, got.warning, is_source);
        // A copy that cannot be opened is polled all the same, since a later one may be sound.
        let poll = copy.as_ref().ok().map(Copy::poll);
        context.stands_while(got.again, move || poll.as_ref()?.standing());
        let copy = Rc::new(copy?);
        hold_version(subject, &key.0, &copy.fetched.revision, context)?;
        Ok(self.copies.entry(key).or_insert(copy).clone())
    }
}

/// Refuses a chart that is older than the one which the same range gave for the current revision. An index can lack
/// a version for a moment, and few charts survive a downgrade.
fn hold_version(
    subject: &str,
    location: &Location,
    given: &str,
    context: &mut Context,
) -> Result<(), Problem> {
    let Location::Chart { repo, name, version: range } = location else { return Ok(()) };
    if location.is_pinned() {
        return Ok(());
    }
    let key = format!("version of {name} {range} in {repo}");
    let installed = context.memos().find(|(known, _)| *known == key).map(|(_, version)| version);
    let is_newer = |installed: &&str| {
        Version::parse(installed).ok().zip(Version::parse(given).ok()).is_some_and(|(old, new)| old > new)
    };
    if let Some(installed) = installed.filter(is_newer) {
        let cause = format!(
            "{subject}: the newest version of {name} in its range is now {given}, but {installed} is installed; \
             to go down, name the version"
        );
        let problem = Problem::of(Cause::SourceMissing, cause);
        // A plan that is repeated may be one that was rolled back, whose version no longer matters.
        return Err(if context.repeats() { problem } else { problem.retry_slowly() });
    }
    context.set_memo(&key, given);
    Ok(())
}
