//! The addresses that stand for names inside the sandbox.

use crate::target::Target;
use policy_format::net::Range;
use policy_format::net::{Host, Name};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The addresses that the gateway's DNS hands out for listed names.
pub const NAMED: Range = Range {
    first: IpAddr::V4(Ipv4Addr::new(198, 18, 0, 0)),
    prefix: 15,
};

/// A wildcard can match any number of names, so only this many of the newest are kept.
const KEPT: u32 = 8192;
/// All of `NAMED` but its first and last address.
const USABLE: u32 = (1 << (32 - NAMED.prefix)) - 2;

#[derive(Clone, Default)]
pub struct Names(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    by_name: BTreeMap<Name, Ipv4Addr>,
    by_address: BTreeMap<Ipv4Addr, Name>,
    next: u32,
}

fn nth(n: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + n % USABLE)
}

impl Names {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn address_of(&self, name: &Name) -> Ipv4Addr {
        let mut table = self.table();
        if let Some(address) = table.by_name.get(name) {
            return *address;
        }
        // An evicted address is reused only after all others, so a stale one matches no name.
        let (address, oldest) = (nth(table.next), nth(table.next + USABLE - KEPT));
        if let Some(forgotten) = table.by_address.remove(&oldest) {
            table.by_name.remove(&forgotten);
        }
        table.next = (table.next + 1) % USABLE;
        table.by_name.insert(name.clone(), address);
        table.by_address.insert(address, name.clone());
        address
    }

    /// The name for which `ip` was handed out, or else `ip` itself.
    pub fn host_at(&self, ip: IpAddr) -> Host {
        let name = match ip {
            IpAddr::V4(ip) => self.table().by_address.get(&ip).cloned(),
            IpAddr::V6(_) => None,
        };
        name.map_or(Host::Ip(ip), Host::Name)
    }

    pub(crate) fn restore(&self, mut target: Target) -> Target {
        if let Host::Ip(ip) = target.host {
            target.host = self.host_at(ip);
        }
        target
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_bounded_and_stays_within_its_range() {
        let names = Names::default();
        names.table().next = USABLE - 10;
        for n in 0..KEPT + 50 {
            let name: Name = format!("h{n}.test").parse().unwrap();
            let ip = names.address_of(&name).into();
            assert!(NAMED.contains(ip) && ip == names.address_of(&name));
            assert_eq!(names.host_at(ip), Host::Name(name));
        }
        let table = names.table();
        assert_eq!(
            [table.by_name.len(), table.by_address.len()],
            [KEPT as usize; 2]
        );
    }
}
