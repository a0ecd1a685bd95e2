//! Every message that the processes of a run send each other, and their channels.
//!
//! The broker's own channels are not here: see `GatewayRequest` and the judge's `Question`.

use policy_format::net::Endpoint;
use sandbox_events::Event;
use sandbox_plan::error::{Error, Result, Step};
use sandbox_sys::channel::{self, Channel};
use serde::{Deserialize, Serialize};

pub fn channel<A, B>() -> Result<(Channel<A, B>, Channel<B, A>)> {
    channel::pair().step("make a socket pair")
}

/// How a run has ended.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ending {
    /// With the program's wait status.
    Program(i32),
    OutOfTime,
    /// With an exit status and a message.
    Failed(u8, String),
}

impl From<Result<Ending>> for Ending {
    fn from(outcome: Result<Ending>) -> Ending {
        outcome.unwrap_or_else(|Error { status, message }| Ending::Failed(status, message))
    }
}

/// Lets the receiver go on to start the program.
#[derive(Serialize, Deserialize)]
pub struct Proceed;

/// To the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromInit {
    /// The host forbids the namespaces, so another plan may be tried.
    NoNamespaces(String),
    /// The program is about to be started.
    Started,
    /// No other process of the run is left. With what the scanner has to tell the user.
    Ended(Ending, Option<String>),
}

/// From the program's parent to the supervisor, which mirrors job control.
#[derive(Serialize, Deserialize)]
pub enum FromParent {
    /// With the signal. The supervisor sends this back, so that it stops only once the parent has
    /// dealt with the signals that it had passed on.
    Stopping(i32),
    /// With the signal, and the program's `stat` file as the descriptor.
    Stopped(i32),
    Continued,
}

#[derive(Serialize, Deserialize)]
pub enum ToParent {
    Signal(i32),
    Stopping(i32),
}

/// Answers the broker's event under `--explain`, so that a denial is printed before its call returns.
#[derive(Serialize, Deserialize)]
pub struct Reported;

/// To the supervisor.
#[derive(Serialize, Deserialize)]
pub enum FromGateway {
    Event(Event),
    /// A connection, by its number, waits for the user to allow this entry.
    Question(u64, Endpoint),
    /// That connection has stopped waiting.
    Withdrawn(u64),
    /// The entry of `ToGateway::Allow` applies.
    Allowed(Endpoint),
    /// The run serves this `net.listen` port, and something else has it on the host.
    PortTaken(u16),
    /// The gateway exits, for this reason.
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub enum ToGateway {
    /// From `sectool allow`.
    Allow(Endpoint),
    /// Whether the waiting connection is allowed.
    Answer(u64, bool),
    /// The program has ended. The gateway exits too, after it `delivers` what that had sent.
    Finish { delivers: bool },
}

/// From init to the gateway, with a socket of the run's network namespace as the descriptor.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum InsideSocket {
    /// No socket, but the view's directory for the certificates. It comes first.
    Certificates,
    Proxy,
    Transparent,
    DnsUdp,
    DnsTcp,
    /// For asking the kernel which ports the run serves.
    Listeners,
    /// It has no descriptor: the gateway has all the sockets that it serves.
    NoMore,
    /// The answer to a request of the gateway.
    Requested,
}

#[derive(Serialize, Deserialize)]
pub enum GatewayToInit {
    /// The gateway is confined, and the CA bundle is written.
    Ready,
    /// For passing on a connection to a `net.listen` port.
    WantsSocket { is_ipv6: bool },
    /// For an entry that is added during the run, and a port that leads to the gateway no other way.
    WantsListener(u16),
}

/// To the supervisor.
#[derive(Serialize, Deserialize)]
pub enum FromJudge {
    /// For the user, when the run has ended.
    Message(String),
    Finished,
    /// The judge exits, for this reason.
    Failed(String),
}
