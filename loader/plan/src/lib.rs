//! A policy, resolved for this directory, environment and host.
//!
//! Planning looks at the machine and changes nothing on it. The loader enforces the result, and
//! `sectool` reports on the same one.
#![forbid(unsafe_code)]

mod aliases;
mod brokered;
mod case;
mod certificates;
mod context;
mod credentials;
pub mod decide;
mod environment;
pub mod error;
mod file_rules;
mod glob;
mod grants;
mod guarded;
pub mod guards;
mod home;
mod host;
mod layers;
mod libraries;
mod masks;
mod names;
mod network;
mod other_names;
mod paths;
mod patterns;
mod plan;
mod planner;
mod planning;
pub mod platform;
pub mod program;
mod providers;
mod requirement;
mod resolve;
mod restrictions;
mod scratch;
pub mod seatbelt;
mod stand_ins;
mod stored_restrictions;
mod stores;
pub mod symlinks;
mod unenforced;
mod view;

pub use certificates::{CA_VARIABLES, Certificates};
pub use context::repository::{elsewhere as repository_outside, of as repository_of};
pub use context::{Context, Recording};
pub use environment::Environment;
pub use file_rules::FileRules;
pub use glob::any_encoding;
pub use grants::{Access, Grant};
pub use home::{Home, Placed};
pub use host::{Host, IdealHost, Listener, MissingFeature, Mount, Namespaces, Reported, abi};
pub use layers::{Layers, Review, Reviewed, is_review_name};
pub use masks::Effect;
pub use names::Names;
pub use network::{DNS_PORT, Ip, Network};
pub use paths::{in_process_directory, last_name, split_last, within};
pub use patterns::{Match, Protection};
pub use plan::{Level, Plan};
pub use requirement::{REVIEW, Requirement};
pub use resolve::{Kind, Resolver};
pub use restrictions::{Enforcement, Restriction};
pub use scratch::Scratch;
pub use stored_restrictions::StoredRestriction;
pub use stores::{logins_directory, stores};
pub use unenforced::{Outcome, UnenforcedRule};
pub use view::{Bind, RESOLV_CONF, SHM, TERMINALS, TMP, View};
