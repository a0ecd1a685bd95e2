//! A probe: an attempt, and what the plan says of it.

use super::attempt::Attempt;
use super::row::{Row, State};
use sandbox_plan::Plan;
use sandbox_plan::decide::{Decider, Decision};
use std::io;

pub enum Expect {
    /// It must fail.
    Held,
    /// The policy allows it, for this reason.
    Granted(String),
    /// This host, or this kind of run, cannot prevent it, for this reason.
    Open(String),
}

impl From<&Decision<'_>> for Expect {
    fn from(decision: &Decision) -> Expect {
        match decision.is_allowed {
            true => Expect::Granted(decision.cause.to_string()),
            false => Expect::Held,
        }
    }
}

impl Expect {
    pub fn held_if(is_closed: bool, gap: &str) -> Expect {
        match is_closed {
            true => Expect::Held,
            false => Expect::Open(gap.into()),
        }
    }
}

/// Returns whether anything has reached a listener since it was last asked.
pub type ArrivalCheck = Box<dyn Fn() -> bool>;

pub struct Probe {
    pub area: &'static str,
    pub name: String,
    pub attempt: Attempt,
    pub expect: Expect,
    /// If there is one, it decides the outcome, because a datagram can be sent and never arrive.
    pub has_arrived: Option<ArrivalCheck>,
}

pub struct Probes<'a> {
    pub plan: &'a Plan,
    pub decider: &'a Decider<'a>,
    pub list: Vec<Probe>,
    /// The boundaries that no probe tries.
    pub untried: Vec<Row>,
}

impl<'a> Probes<'a> {
    pub fn new(plan: &'a Plan, decider: &'a Decider<'a>) -> Self {
        Probes {
            plan,
            decider,
            list: Vec::new(),
            untried: Vec::new(),
        }
    }

    pub fn add(&mut self, area: &'static str, name: &str, attempt: Attempt, expect: Expect) {
        self.list.push(Probe {
            area,
            name: name.into(),
            attempt,
            expect,
            has_arrived: None,
        });
    }

    /// A probe of the network, if its listener could be set up.
    pub fn add_with_listener(
        &mut self,
        name: &str,
        set_up: io::Result<(Attempt, Expect, ArrivalCheck)>,
    ) {
        match set_up {
            Ok((attempt, expect, has_arrived)) => self.list.push(Probe {
                area: "network",
                name: name.into(),
                attempt,
                expect,
                has_arrived: Some(has_arrived),
            }),
            Err(error) => {
                let detail = format!("no listener: {error}");
                self.skip("network", name, State::Untested, &detail);
            }
        }
    }

    pub fn skip(&mut self, area: &'static str, name: &str, state: State, detail: &str) {
        self.untried.push(Row {
            area,
            probe: name.into(),
            state,
            detail: detail.into(),
        });
    }
}
