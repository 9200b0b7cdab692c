//! The releases that a server says it has.

use reqwest::Url;

use crate::{Content, Error, Fault, Limits, Location, helm};

/// Where a server lists its releases.
#[derive(Clone, Copy, Debug)]
pub enum Listing<'a> {
    /// The versions of a chart.
    Chart {
        /// The URL of its Helm repository.
        repo: &'a str,
        /// The chart's name.
        name: &'a str,
    },
    /// The names of the directories in one of a bucket's, by the XML that S3 and Google Cloud Storage both give. Only
    /// the first page is read, which holds a thousand.
    Bucket {
        /// The bucket's URL.
        url: &'a str,
        /// The directory, with a slash at its end.
        prefix: &'a str,
    },
}

impl Listing<'_> {
    /// What to fetch.
    pub fn location(self) -> Location {
        let (Self::Chart { repo: base, .. } | Self::Bucket { url: base, .. }) = self;
        let Ok(mut url) = Url::parse(base) else { return Location::Url(base.into()) };
        let directory = url.path().trim_end_matches('/').to_owned();
        match self {
            Self::Chart { .. } => url.set_path(&format!("{directory}/index.yaml")),
            Self::Bucket { prefix, .. } => {
                url.set_path(&format!("{directory}/"));
                url.query_pairs_mut().extend_pairs([("prefix", prefix), ("delimiter", "/")]);
            }
        }
        Location::Url(url.into())
    }

    /// Reads what was fetched.
    pub fn names(self, content: &Content) -> Result<Vec<String>, Error> {
        let refused = |cause: &str| Error::new(Fault::Refused, self.location(), cause);
        let bytes = content.packed()?.unwrap_or_default();
        match self {
            Self::Chart { name, .. } => helm::versions(&mut &*bytes, name, Limits::default().index_bytes)
                .map_err(|error| refused(&error.to_string())),
            Self::Bucket { prefix, .. } => {
                directories(&bytes, prefix).ok_or_else(|| refused("it is not the whole listing of a bucket"))
            }
        }
    }
}

fn directories(xml: &[u8], prefix: &str) -> Option<Vec<String>> {
    let document = roxmltree::Document::parse(str::from_utf8(xml).ok()?).ok()?;
    let listing = Some(document.root_element()).filter(|root| root.has_tag_name("ListBucketResult"))?;
    let elements = |name| listing.children().filter(move |child| child.has_tag_name(name));
    let paths = elements("CommonPrefixes").flat_map(|it| it.children()).filter_map(|it| it.text());
    let names = paths.filter_map(|path| Some(path.strip_prefix(prefix)?.strip_suffix('/')?.into()));
    elements("IsTruncated").all(|it| it.text() != Some("true")).then(|| names.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_its_directories_if_it_lists_them_all() {
        let xml = "<?xml version='1.0' encoding='UTF-8'?><ListBucketResult xmlns='http://doc.s3.amazonaws.com/2006-03-01'>\
            <Prefix>a/</Prefix><IsTruncated>false</IsTruncated><Contents><Key>a/file</Key></Contents>\
            <CommonPrefixes><Prefix>a/v1.10.0/</Prefix></CommonPrefixes>\n\
            <CommonPrefixes>\n <Prefix>a/v1.9.0/</Prefix>\n</CommonPrefixes></ListBucketResult>";
        assert_eq!(directories(xml.as_bytes(), "a/").unwrap(), ["v1.10.0", "v1.9.0"]);
        for other in [&xml.replace("false", "true"), "<html><body/></html>", "<Error/>", ""] {
            assert_eq!(directories(other.as_bytes(), "a/"), None, "{other}");
        }
    }
}
