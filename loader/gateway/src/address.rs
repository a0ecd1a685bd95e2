//! Which addresses a name may lead to without the policy saying so.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The kind of address, such as loopback, unless `ip` is an ordinary public one. `own` are this host's addresses.
pub fn special(ip: IpAddr, own: &[IpAddr]) -> Option<&'static str> {
    if own.contains(&ip) {
        return Some("an address of this host");
    }
    match ip {
        IpAddr::V4(ip) => special_v4(ip),
        IpAddr::V6(ip) => match embedded(ip) {
            Some(inner) => special(inner.into(), own),
            None => special_v6(ip),
        },
    }
}

fn special_v4(ip: Ipv4Addr) -> Option<&'static str> {
    Some(match ip.octets() {
        [127, ..] => "a loopback address",
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => "a private address",
        // Azure's platform services answer at this one address from public space.
        [169, 254, ..] | [168, 63, 129, 16] => "a link-local address",
        [224..=239, ..] => "a multicast address",
        [0, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [240..=255, ..] => "a reserved address",
        _ => return None,
    })
}

fn special_v6(ip: Ipv6Addr) -> Option<&'static str> {
    Some(match ip.segments() {
        _ if ip.is_loopback() => "a loopback address",
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => "a private address",
        [0xfe80..=0xfebf, ..] => "a link-local address",
        [0xff00..=0xffff, ..] => "a multicast address",
        // Teredo and other protocol assignments.
        [0x2001, 0..=0x1ff, ..] => "a reserved address",
        [0x2000..=0x3fff, ..] => return None,
        _ => "a reserved address",
    })
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn embedded(ip: Ipv6Addr) -> Option<Ipv4Addr> {
    match ip.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

/// The addresses of this host's interfaces. They change, as when a VPN comes up.
pub fn own() -> io::Result<Vec<IpAddr>> {
    let addresses = nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|a| IpAddr::V4(a.ip()));
        v4.or_else(|| address.as_sockaddr_in6().map(|a| a.ip().into()))
    });
    Ok(addresses.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_special(ip: &str) -> bool {
        special(ip.parse().unwrap(), &["203.0.113.9".parse().unwrap()]).is_some()
    }

    #[test]
    fn local_addresses_are_special_in_every_form() {
        let v4 = "127.9.9.9 10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.0 \
                  100.127.0.1 0.0.0.0 224.0.0.1 255.255.255.255 198.19.0.1 203.0.113.9";
        for ip in v4.split(' ') {
            let [a, b, c, d] = ip.parse::<Ipv4Addr>().unwrap().octets();
            let six_to_four = format!("2002:{a:02x}{b:02x}:{c:02x}{d:02x}::1");
            for form in [
                ip,
                &format!("::ffff:{ip}"),
                &format!("64:ff9b::{ip}"),
                &six_to_four,
            ] {
                assert!(is_special(form), "{form}");
            }
        }
        for ip in
            ":: ::1 ::10.0.0.1 fd00::1 fe80::1 fec0::1 ff02::1 2001::1 64:ff9b:1::1".split(' ')
        {
            assert!(is_special(ip), "{ip}");
        }
    }

    #[test]
    fn their_neighbours_are_not() {
        let public = "172.15.0.1 172.32.0.1 100.63.0.1 100.128.0.1 203.0.113.8 2001:db8::1 \
                      ::ffff:192.0.2.1 64:ff9b::192.0.2.1 2002:c000:201::1";
        for ip in public.split(' ') {
            assert!(!is_special(ip), "{ip}");
        }
    }

    #[test]
    fn this_host_has_a_loopback_address() {
        assert!(own().unwrap().contains(&Ipv4Addr::LOCALHOST.into()));
    }
}
