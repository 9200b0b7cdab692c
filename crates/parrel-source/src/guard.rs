//! Which addresses a tenant's source may be at.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

/// Cloud metadata services outside the link-local ranges: Alibaba's, Azure's and Oracle's; Amazon's two, Google's,
/// Oracle's and Akamai's.
const METADATA_V4: [Ipv4Addr; 3] =
    [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(168, 63, 129, 16), Ipv4Addr::new(192, 0, 0, 192)];
const METADATA_V6: [Ipv6Addr; 5] = [
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23),
    Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe),
    Ipv6Addr::new(0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1),
];

/// What sort of forbidden address `host` has, unless `allowed` lets it through.
pub fn objection(allowed: &[String], host: &str, address: SocketAddr) -> Option<&'static str> {
    let (ip, port) = (address.ip().to_canonical(), address.port());
    let lets_through = |entry: &str| {
        entry.parse::<IpNet>().is_ok_and(|network| network.contains(&ip))
            || entry.trim_matches(['[', ']']).parse() == Ok(ip)
            || entry.parse() == Ok(SocketAddr::new(ip, port))
            || entry.eq_ignore_ascii_case(host)
            || entry.eq_ignore_ascii_case(&format!("{host}:{port}"))
    };
    class(ip).filter(|_| !allowed.iter().any(|entry| lets_through(entry.trim())))
}

fn class(ip: IpAddr) -> Option<&'static str> {
    match ip {
        _ if ip.is_loopback() => Some("a loopback"),
        _ if ip.is_multicast() => Some("a multicast"),
        IpAddr::V4(ip) if ip.octets()[0] == 0 => Some("an unspecified"),
        IpAddr::V4(ip) if ip.is_link_local() => Some("a link-local"),
        IpAddr::V4(ip) => METADATA_V4.contains(&ip).then_some("a cloud metadata"),
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Some("a link-local"),
        IpAddr::V6(ip) if METADATA_V6.contains(&ip) => Some("a cloud metadata"),
        IpAddr::V6(ip) => class(embedded(ip)?.into()),
    }
}

/// The IPv4 address that a compatible, mapped, translated, NAT64 or 6to4 address stands for.
fn embedded(ip: Ipv6Addr) -> Option<Ipv4Addr> {
    let ([0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, high, low]
    | [0x64, 0xff9b, 0 | 1, _, _, _, high, low]
    | [0x2002, high, low, ..]) = ip.segments()
    else {
        return None;
    };
    Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objects(allowed: &str, host: &str, ip: &str) -> bool {
        objection(&[allowed.into()], host, SocketAddr::new(ip.parse().unwrap(), 443)).is_some()
    }

    #[test]
    fn local_and_metadata_addresses_are_denied_in_every_form() {
        let denied = "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 \
            :: ::1 fe80::1 fd00:ec2::254 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::127.0.0.1 ::ffff:0:7f00:1 \
            64:ff9b::a9fe:a9fe 64:ff9b:1::7f00:1 2002:a9fe:a9fe::1";
        for ip in denied.split(' ') {
            assert!(objects("", "host", ip), "{ip}");
        }
        for ip in "10.0.0.1 192.168.1.1 100.64.0.1 192.0.2.1 2001:db8::1 fd00::1 64:ff9b::c000:201".split(' ')
        {
            assert!(!objects("", "host", ip), "{ip}");
        }
    }

    #[test]
    fn the_administrator_lets_hosts_through() {
        for allowed in ["Registry", "registry:443", "127.0.0.1", "127.0.0.1:443", "127.0.0.0/8"] {
            assert!(!objects(allowed, "registry", "127.0.0.1"), "{allowed}");
        }
        for allowed in ["::1", "[::1]", "[::1]:443", "::/64"] {
            assert!(!objects(allowed, "registry", "::1"), "{allowed}");
        }
        for allowed in ["other", "registry:444", "127.0.0.2", "127.0.0.1:444", "127.1.0.0/16"] {
            assert!(objects(allowed, "registry", "127.0.0.1"), "{allowed}");
        }
    }
}
