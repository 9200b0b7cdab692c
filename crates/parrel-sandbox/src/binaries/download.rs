//! Downloads the official releases and checks them against their published SHA-256 sums.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File, Permissions},
    io::{self, Write as _},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};

use super::{API_SERVER, CONTROLLER_MANAGER, ETCD, KUBECTL, Sources};
use crate::{Error, Result, error::with_causes};

const KUBERNETES_VERSION: &str = "v1.34.3";
const ETCD_VERSION: &str = "v3.6.5";
const MAX_PROGRAM_BYTES: u64 = 1 << 30;
const MAX_CHECKSUM_BYTES: u64 = 1 << 20;

pub(super) async fn install(sources: &Sources, bin: &Path) -> Result<()> {
    let arch = release_arch()?;
    parrel_net::install_provider();
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_mins(1))
        .build()
        .map_err(|error| Error::Request { attempt: "set up downloads", cause: with_causes(&error) })?;
    fs::create_dir_all(bin).map_err(Error::file("create", bin))?;

    let release = format!(
        "{}/{KUBERNETES_VERSION}/bin/linux/{arch}",
        sources.kubernetes_releases.trim_end_matches('/')
    );
    for name in [API_SERVER, CONTROLLER_MANAGER, KUBECTL] {
        let program = bin.join(name);
        fetch_checked(&client, &release, name, &format!("{name}.sha256"), &program).await?;
        fs::set_permissions(&program, Permissions::from_mode(0o755))
            .map_err(Error::file("mark executable", &program))?;
    }

    let release = format!("{}/{ETCD_VERSION}", sources.etcd_releases.trim_end_matches('/'));
    let name = format!("etcd-{ETCD_VERSION}-linux-{arch}.tar.gz");
    let archive = bin.join(&name);
    fetch_checked(&client, &release, &name, "SHA256SUMS", &archive).await?;
    extract_etcd(&archive, &bin.join(ETCD)).map_err(Error::file("unpack", Path::new(&name)))?;
    fs::remove_file(&archive).map_err(Error::file("remove", &archive))
}

fn release_arch() -> Result<&'static str> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        ("linux", "s390x") => Ok("s390x"),
        _ => Err(Error::Usage(format!("Kubernetes publishes no API server for {OS} on {ARCH}"))),
    }
}

async fn fetch_checked(
    client: &reqwest::Client,
    release: &str,
    name: &str,
    sums: &str,
    target: &Path,
) -> Result<()> {
    let sums_url = format!("{release}/{sums}");
    let mut sums = Vec::new();
    fetch(client, &sums_url, MAX_CHECKSUM_BYTES, &ProgressBar::hidden(), |chunk| sums.write_all(chunk))
        .await?;
    let sums = String::from_utf8_lossy(&sums);
    let published = published_sum(&sums, name).ok_or_else(|| Error::Download {
        url: sums_url,
        problem: format!("it holds no checksum for {name}"),
    })?;

    let url = format!("{release}/{name}");
    tracing::info!(url, "downloading");
    let mut file = File::create(target).map_err(Error::file("create", target))?;
    let mut hasher = Sha256::new();
    fetch(client, &url, MAX_PROGRAM_BYTES, &progress_bar(name), |chunk| {
        hasher.update(chunk);
        file.write_all(chunk)
    })
    .await?;

    let actual = base16ct::lower::encode_string(&hasher.finalize());
    if actual.eq_ignore_ascii_case(published) {
        return Ok(());
    }
    Err(Error::Download { url, problem: format!("its checksum is {actual}, but {published} was published") })
}

async fn fetch(
    client: &reqwest::Client,
    url: &str,
    limit: u64,
    progress: &ProgressBar,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<()> {
    let failed = |problem| Error::Download { url: url.to_owned(), problem };
    let mut response =
        client.get(url).send().await.map_err(|error| failed(with_causes(&error.without_url())))?;
    if !response.status().is_success() {
        return Err(failed(format!("the server answered {}", response.status())));
    }
    progress.set_length(response.content_length().unwrap_or_default());
    let broke_off = |error: reqwest::Error| {
        failed(format!("the transfer broke off: {}", with_causes(&error.without_url())))
    };
    while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
        progress.inc(chunk.len() as u64);
        if progress.position() > limit {
            return Err(failed(format!("it is larger than {limit} bytes")));
        }
        write(&chunk).map_err(|error| failed(format!("it cannot be saved: {error}")))?;
    }
    Ok(())
}

/// Reads a bare checksum, as Kubernetes publishes, or the `sha256sum` listing that etcd does.
fn published_sum<'a>(sums: &'a str, name: &str) -> Option<&'a str> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum =
            words.next().filter(|sum| sum.len() == 64 && sum.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        words.next().is_none_or(|file| file.trim_start_matches('*') == name).then_some(sum)
    })
}

/// Copies out the one file, so that no path in the archive decides where anything is written.
fn extract_etcd(archive: &Path, target: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file()
            && entry.path()?.ends_with(ETCD)
            && entry.size() <= MAX_PROGRAM_BYTES
        {
            io::copy(&mut entry, &mut File::create(target)?)?;
            return fs::set_permissions(target, Permissions::from_mode(0o755));
        }
    }
    Err(io::Error::other("it holds no etcd program"))
}

/// Drawn on standard error, and only when that is a terminal.
fn progress_bar(name: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:32} [{bar:30}] {bytes}/{total_bytes}")
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ");
    ProgressBar::no_length()
        .with_style(style)
        .with_message(name.to_owned())
        .with_finish(ProgressFinish::Abandon)
}
