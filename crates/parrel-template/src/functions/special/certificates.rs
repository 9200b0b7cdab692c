//! `genCA` and the other functions that make X.509 certificates.

use std::{collections::BTreeSet, net::IpAddr, rc::Rc, time::Duration};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, SanType,
};
use serde_json::json;
use x509_parser::extensions::GeneralName;

use super::{
    encoding::{from_base64, sha256},
    keys::{Key, RSA_STEPS, to_pem},
    random::{bytes, damaged_record},
};
use crate::{Argument, Element, Failure, FromArgument, Library, List, Object, Render, Text, Type, Value};

const SIGNING_STEPS: u64 = 20_000;
const DAY_NANOSECONDS: i64 = 86_400_000_000_000;
/// The end of the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;

struct Certificate {
    pem: Text,
    key: Text,
}

impl Object for Certificate {
    fn of_type(&self) -> &'static Type {
        const TYPE: &Type = &Type::new("sprig.certificate", Element::Any);
        TYPE
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", self.pem.clone().into()), ("Key", self.key.clone().into())]
    }
}

/// A `[]interface {}` of strings.
#[derive(Default)]
struct Names(Vec<String>);

impl FromArgument for Names {
    fn convert(argument: Argument) -> Result<Self, Failure> {
        let name = |item: &Value| match item {
            Value::Text(text) => Ok(text.lossy().into()),
            _ => Err(Failure::new("an address or a name is not a string")),
        };
        match &argument.value {
            Value::Missing => Ok(Self::default()),
            Value::List(items) if items.of_type().name == List::ANY.name => {
                items.iter().map(name).collect::<Result<_, _>>().map(Self)
            }
            _ => Err(argument.mismatch(List::ANY.name)),
        }
    }
}

struct Request {
    name: Text,
    addresses: Names,
    hosts: Names,
    days: i64,
    is_authority: bool,
}

pub fn add(library: &mut Library) {
    type Authority = Rc<Certificate>;
    let root = |name, days| Request {
        name,
        addresses: Names::default(),
        hosts: Names::default(),
        days,
        is_authority: true,
    };
    let leaf = |name, addresses, hosts, days| Request { name, addresses, hosts, days, is_authority: false };
    library.add("genCA", move |render: &mut Render, name, days| {
        root(name, days).issue(render, "genCA", None, None)
    });
    library.add("genCAWithKey", move |render: &mut Render, name, days, key: Text| {
        root(name, days).issue(render, "genCAWithKey", None, Some(&key))
    });
    library.add("genSelfSignedCert", move |render: &mut Render, name, addresses, hosts, days| {
        leaf(name, addresses, hosts, days).issue(render, "genSelfSignedCert", None, None)
    });
    library.add(
        "genSelfSignedCertWithKey",
        move |render: &mut Render, name, addresses, hosts, days, key: Text| {
            leaf(name, addresses, hosts, days).issue(render, "genSelfSignedCertWithKey", None, Some(&key))
        },
    );
    library.add("genSignedCert", move |render: &mut Render, name, addresses, hosts, days, by: Authority| {
        leaf(name, addresses, hosts, days).issue(render, "genSignedCert", Some(&by), None)
    });
    library.add(
        "genSignedCertWithKey",
        move |render: &mut Render, name, addresses, hosts, days, by: Authority, key: Text| {
            leaf(name, addresses, hosts, days).issue(render, "genSignedCertWithKey", Some(&by), Some(&key))
        },
    );
    library.add("buildCustomCert", |pem: Text, key: Text| {
        let decode = |text: &[u8], what| {
            from_base64(text).map(Text::from).map_err(|_| Failure::new(format!("the {what} is not base64")))
        };
        let certificate =
            Certificate { pem: decode(&pem, "certificate")?, key: decode(&key, "private key")? };
        certificate.public_key()?;
        Key::from_pem(&certificate.key)?;
        Ok::<_, Failure>(Value::Object(Rc::new(certificate)))
    });
}

impl Certificate {
    fn public_key(&self) -> Result<Vec<u8>, Failure> {
        let read = || {
            let block = pem::parse(&*self.pem).ok()?;
            let (_, parsed) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
            Some(parsed.public_key().subject_public_key.data.to_vec())
        };
        read().ok_or_else(|| Failure::new("the certificate is not X.509 in PEM"))
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, Failure> {
        let signer = Key::from_pem(&self.key)?.signer()?;
        if signer.public_key_raw() != self.public_key()? {
            return Err(Failure::new("the authority's private key is not that of its certificate"));
        }
        Issuer::from_ca_cert_pem(&self.pem.lossy(), signer)
            .map_err(|_| Failure::new("the authority's certificate cannot be used"))
    }
}

impl Request {
    fn issue(
        &self,
        render: &mut Render,
        function: &str,
        authority: Option<&Certificate>,
        key: Option<&Text>,
    ) -> Result<Value, Failure> {
        render.work(if key.is_some() { SIGNING_STEPS } else { RSA_STEPS })?;
        let shape = json!([
            self.name.lossy(),
            self.addresses.0,
            self.hosts.0,
            self.days,
            authority.map(|authority| sha256(&authority.pem)),
            key.map(|key| sha256(key)),
        ]);
        let now = render.host().now().as_second();
        let fits = |other: &serde_json::Value| {
            // The host says so when no field shows the authority or the key, so that nothing depends on which it is.
            let authority = authority.filter(|_| other["anyIssuer"] != true);
            let key = key.filter(|_| other["anyKey"] != true);
            other["cert"].as_str().and_then(|pem| self.is_met_by(pem, authority, key)).unwrap_or(false)
        };
        let made = render.generated(
            &format!("{function} {}", sha256(shape.to_string().as_bytes())),
            fits,
            || {
                let (parameters, issuer) = (
                    self.parameters(now, authority.is_some())?,
                    authority.map(Certificate::issuer).transpose()?,
                );
                let key = key.map_or_else(|| Key::rsa(2048), |key| Key::from_pem(key))?;
                let signed = match &issuer {
                    Some(issuer) => parameters.signed_by(&key.signer()?, issuer),
                    None => parameters.self_signed(&key.signer()?),
                };
                let signed = signed.map_err(|_| Failure::new("cannot sign the certificate"))?;
                Ok(json!({"cert": to_pem("CERTIFICATE", signed.der()), "key": key.to_pem()}))
            },
        )?;
        let part = |name: &str| made[name].as_str().map(Text::from).ok_or_else(damaged_record);
        Ok(Value::Object(Rc::new(Certificate { pem: part("cert")?, key: part("key")? })))
    }

    /// Whether a certificate has the names, the length of life, the issuer and the key that are asked for.
    fn is_met_by(&self, pem: &str, authority: Option<&Certificate>, key: Option<&Text>) -> Option<bool> {
        let block = pem::parse(pem).ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
        let name = certificate.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        let mut names = BTreeSet::new();
        for name in certificate.subject_alternative_name().ok()?.iter().flat_map(|it| &it.value.general_names)
        {
            names.insert(match name {
                GeneralName::DNSName(host) => (*host).to_owned(),
                GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(*bytes)
                    .map(IpAddr::from)
                    .or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from))
                    .ok()?
                    .to_string(),
                _ => return None,
            });
        }
        let addresses = self.addresses.0.iter().filter_map(|it| it.parse::<IpAddr>().ok());
        let wanted = addresses.map(|it| it.to_canonical().to_string()).chain(self.hosts.0.iter().cloned());
        let validity = certificate.validity();
        let life = validity.not_after.timestamp() - validity.not_before.timestamp();
        if let Some(authority) = authority {
            let block = pem::parse(&*authority.pem).ok()?;
            let (_, issuer) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
            certificate.verify_signature(Some(issuer.public_key())).ok()?;
        }
        let key = key.map(|key| Key::from_pem(key)?.signer()).transpose().ok()?;
        Some(
            name.unwrap_or_default() == self.name.lossy()
                && names == wanted.collect()
                && certificate.is_ca() == self.is_authority
                && life.abs_diff(self.seconds()) <= 1
                && key.is_none_or(|key| {
                    *key.public_key_raw() == *certificate.public_key().subject_public_key.data
                }),
        )
    }

    /// As in Go, more than 292 years overflow.
    fn seconds(&self) -> i64 {
        self.days.wrapping_mul(DAY_NANOSECONDS) / 1_000_000_000
    }

    fn parameters(&self, now: i64, has_authority: bool) -> Result<CertificateParams, Failure> {
        let moment = |second: i64| {
            rcgen::date_time_ymd(1970, 1, 1)
                + Duration::from_secs(second.clamp(0, LAST_SECOND).unsigned_abs())
        };
        let mut parameters = CertificateParams::default();
        parameters.not_before = moment(now);
        parameters.not_after = moment(now + self.seconds());
        parameters.serial_number = Some(bytes::<16>()?.to_vec().into());
        parameters.distinguished_name = DistinguishedName::new();
        if !self.name.is_empty() {
            parameters.distinguished_name.push(DnType::CommonName, self.name.lossy().into_owned());
        }
        for host in &self.hosts.0 {
            let host = host.as_str().try_into().map_err(|_| Failure::new("a DNS name is not ASCII"))?;
            parameters.subject_alt_names.push(SanType::DnsName(host));
        }
        for address in &self.addresses.0 {
            let address: IpAddr = address.parse().map_err(|_| Failure::new("an IP address is not valid"))?;
            parameters.subject_alt_names.push(SanType::IpAddress(address.to_canonical()));
        }
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        parameters.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        parameters.use_authority_key_identifier_extension = has_authority;
        parameters.is_ca = IsCa::ExplicitNoCa;
        if self.is_authority {
            parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            parameters.key_usages.push(KeyUsagePurpose::KeyCertSign);
        }
        Ok(parameters)
    }
}
