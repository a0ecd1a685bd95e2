//! The commands at the start of a push, and the report that git expects in return (gitprotocol-pack(5)).

use crate::parsed::Parsed;
use crate::request_body::MAX_JUDGED;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

pub const RESULT: &str = "application/x-git-receive-pack-result";
const MAX_PACKET: usize = 65_515;
const FLUSH: &[u8] = b"0000";

#[derive(Debug, Default, PartialEq)]
pub struct Commands {
    /// Each reference, and whether it is to be deleted.
    pub updates: Vec<(String, bool)>,
    capabilities: Vec<String>,
}

impl Commands {
    /// A signed push is invalid here, because its commands lie in the certificate.
    pub fn parse(mut bytes: &[u8]) -> Parsed<Commands> {
        let mut commands = Commands::default();
        loop {
            let Some(digits) = bytes.first_chunk::<4>() else {
                return Parsed::Partial;
            };
            let length = str::from_utf8(digits)
                .ok()
                .filter(|_| digits.iter().all(u8::is_ascii_hexdigit));
            match length.and_then(|it| usize::from_str_radix(it, 16).ok()) {
                Some(0) => return Parsed::Done(commands),
                Some(length @ 5..) if length > bytes.len() => return Parsed::Partial,
                Some(length @ 5..) if commands.add(&bytes[4..length]).is_some() => {
                    bytes = &bytes[length..]
                }
                _ => return Parsed::Invalid,
            }
        }
    }

    /// As `parse`, for the start of a gzip stream (RFC 1952) with no optional field but a name.
    pub fn parse_compressed(bytes: &[u8]) -> Parsed<Commands> {
        let deflated = match bytes {
            [0x1f, 0x8b, 8, 0, _, _, _, _, _, _, rest @ ..] => rest,
            [0x1f, 0x8b, 8, 8, _, _, _, _, _, _, rest @ ..] => {
                rest.splitn(2, |it| *it == 0).nth(1).unwrap_or_default()
            }
            _ if bytes.len() < 10 => return Parsed::Partial,
            _ => return Parsed::Invalid,
        };
        let text =
            decompress_to_vec_with_limit(deflated, MAX_JUDGED).unwrap_or_else(|it| it.output);
        // Where the input ends early, the output is padded with zeros.
        let length = text.iter().rposition(|it| *it != 0).map_or(0, |at| at + 1);
        Commands::parse(&text[..length])
    }

    fn add(&mut self, line: &[u8]) -> Option<()> {
        let line = str::from_utf8(line.strip_suffix(b"\n").unwrap_or(line)).ok()?;
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        self.capabilities
            .extend(capabilities.split_whitespace().map(String::from));
        let is_id =
            |it: &str| [40, 64].contains(&it.len()) && it.bytes().all(|it| it.is_ascii_hexdigit());
        match Vec::from_iter(command.split(' '))[..] {
            ["shallow", id] if is_id(id) => {}
            [old, new, name] if is_id(old) && is_id(new) && !name.contains(char::is_control) => {
                self.updates
                    .push((name.into(), new.bytes().all(|it| it == b'0')))
            }
            _ => return None,
        }
        Some(())
    }

    pub fn asks_for(&self, capability: &str) -> bool {
        self.capabilities
            .iter()
            .any(|it| it.split('=').next() == Some(capability))
    }

    /// Rejects each update, with its reason. There is none for a client that takes no report.
    pub fn report(&self, reasons: impl Iterator<Item = String>) -> Option<Vec<u8>> {
        (self.asks_for("report-status") || self.asks_for("report-status-v2")).then_some(())?;
        let lines = self
            .updates
            .iter()
            .zip(reasons)
            .map(|((name, _), why)| format!("ng {name} {why}\n"));
        let lines = ["unpack ok\n".to_owned()].into_iter().chain(lines);
        let report = packets(lines.map(|it| it.bytes().take(MAX_PACKET).collect()));
        Some(match self.asks_for("side-band-64k") {
            true => packets(report.chunks(MAX_PACKET).map(|it| [&[1], it].concat())),
            false => report,
        })
    }
}

fn packets(contents: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let framed = contents.flat_map(|it| [format!("{:04x}", it.len() + 4).into_bytes(), it]);
    framed.chain([FLUSH.into()]).flatten().collect()
}
