//! What programs use: `embed --self`, the loader's grant options, and `--report-fd`.

mod options;
mod reports;
mod self_confining;

use harness::promise::{Promise, always};
use harness::*;

const SELF: Promise = always("Programs: a file from `embed --self` confines itself");
const OPTIONS: Promise = always("Programs: grants as options, JSON policies and `--report-fd`");

const READ: &str = "read notes; read ~/.ssh/id_ed25519";
