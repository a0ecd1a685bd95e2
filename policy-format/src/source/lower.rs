//! From one parsed file to its rules.

use super::error::{Error, Source};
use super::schema::{
    At, Document, Env, Home, Limits, List, Macos, Net, Profile, Syscalls, Unlisted, Violation,
};
use crate::accounts::{LoginName, Repository};
use crate::env::Variable;
use crate::net::{Endpoint, Host};
use crate::path::QUOTES;
use crate::rule::{Fs, Limit, Rule};
use crate::units;
use std::ops::Range;
use std::str::FromStr;

const QUOTED: &str = "the quotation marks would be part of the name, so this would protect nothing; \
                      remove them, or start with \"$CWD/\" if the name has them";

/// What one place in a file says about a rule.
pub struct Statement {
    pub rule: Rule,
    /// False for a value such as `local = false`, which takes back what an earlier file said.
    pub is_enabled: bool,
    pub span: Range<usize>,
}

pub fn statements(source: &Source, document: &Document) -> Result<Vec<Statement>, Error> {
    let statements = Vec::new();
    let mut out = Lowering { source, statements };
    if let Some(name) = &document.name {
        out.add(name, Rule::Name(name.value().clone()));
    }
    let fs = &document.fs;
    for (key, paths) in [
        (Fs::Read, &fs.read),
        (Fs::Execute, &fs.execute),
        (Fs::Write, &fs.write),
        (Fs::Create, &fs.create),
        (Fs::Throwaway, &fs.throwaway),
        (Fs::ReadOnly, &fs.read_only),
        (Fs::Deny, &fs.deny),
        (Fs::Redact, &fs.redact),
        (Fs::Guard, &fs.guard),
        (Fs::Unguard, &fs.unguard),
        (Fs::Copy, &fs.copy),
        (Fs::Cache, &fs.cache),
        (Fs::State, &fs.state),
        (Fs::Exempt, &fs.exempt),
    ] {
        let quoted = paths.0.iter().find(|path| path.value().starts_with(QUOTES));
        if let Some(path) = quoted.filter(|_| key.is_restriction()) {
            return Err(source.error(path.span(), QUOTED));
        }
        out.list(paths, |path| Rule::Fs(key, path))?;
    }
    if let Some(setting) = &fs.protect_metadata {
        let is_on = *setting.value();
        out.add(
            setting,
            if is_on {
                Rule::ProtectMetadata
            } else {
                Rule::OpenMetadata
            },
        );
    }
    if let Some(home) = &fs.home {
        out.add(home, Rule::PrivateHome(*home.value() == Home::Private));
    }
    out.net(&document.net)?;
    out.env(&document.env)?;
    for (key, secret) in &document.secrets {
        let name: Variable = out.parse(key)?;
        out.list(&secret.hosts, |host| Rule::SecretHost(name.clone(), host))?;
        out.list(&secret.requests, |r| Rule::SecretRequest(name.clone(), r))?;
        if let Some(setting) = &secret.exclusive {
            out.add(
                setting,
                Rule::SecretExclusive(name.clone(), *setting.value()),
            );
        }
        out.switch(&secret.optional, true, Rule::SecretOptional(name));
        let has_setting = secret.optional.is_some() || secret.exclusive.is_some();
        if secret.hosts.0.is_empty() && secret.requests.0.is_empty() && !has_setting {
            return Err(source.error(key.span(), "a secret needs `hosts`"));
        }
    }
    out.accounts(document)?;
    out.syscalls(&document.syscalls)?;
    out.limits(&document.limits)?;
    out.macos(&document.macos)?;
    Ok(out.statements)
}

struct Lowering<'a> {
    source: &'a Source,
    statements: Vec<Statement>,
}

impl Lowering<'_> {
    fn accounts(&mut self, document: &Document) -> Result<(), Error> {
        for (key, branches) in &document.git.push {
            let repository: Repository = self.parse(key)?;
            self.add(key, Rule::Push(repository.clone(), None));
            self.list(branches, |it| Rule::Push(repository.clone(), Some(it)))?;
        }
        for (key, login) in &document.logins {
            let name: LoginName = self.parse(key)?;
            self.list(&login.hosts, |host| Rule::LoginHost(name.clone(), host))?;
            match &login.token_url {
                Some(url) => self.add(url, Rule::LoginUrl(name, self.parse(url)?)),
                None if login.hosts.0.is_empty() => {
                    return Err(self
                        .source
                        .error(key.span(), "a login needs `token_url` and `hosts`"));
                }
                None => {}
            }
        }
        Ok(())
    }

    fn net(&mut self, net: &Net) -> Result<(), Error> {
        self.list(&net.allow, Rule::Allow)?;
        for (key, requests) in &net.requests {
            if requests.0.is_empty() {
                return Err(self.source.error(
                    key.span(),
                    "list the requests that may go there, such as \"GET /**\"",
                ));
            }
            let host: Endpoint = self.parse(key)?;
            self.list(requests, |it| Rule::HostRequest(host.clone(), it))?;
        }
        for (name, address) in &net.resolve {
            let Host::Ip(ip) = self.parse(address)? else {
                return Err(self
                    .source
                    .error(address.span(), "this is not an IP address"));
            };
            self.add(name, Rule::Resolve(self.parse(name)?, ip));
        }
        self.switch(&net.unlisted, Unlisted::Ask, Rule::Ask);
        self.switch(&net.local, true, Rule::Local);
        for port in &net.listen.0 {
            // A number out of range becomes 0, which Rule::check refuses.
            self.add(port, Rule::Listen(port.value().0.try_into().unwrap_or(0)));
        }
        self.switch(&net.unrestricted, true, Rule::Unrestricted);
        self.list(&net.unix, Rule::Unix)
    }

    fn env(&mut self, env: &Env) -> Result<(), Error> {
        for (name, value) in &env.set {
            // A string of several lines means the same however the file's lines end.
            let crlf = self.source.text[value.span()].contains("\r\n");
            let value = match value.value() {
                text if crlf => text.replace("\r\n", "\n"),
                text => text.clone(),
            };
            self.add(name, Rule::Set(self.parse(name)?, value));
        }
        for (name, value) in &env.expand {
            self.add(name, Rule::Expand(self.parse(name)?, self.parse(value)?));
        }
        self.list(&env.keep, Rule::Keep)
    }

    fn syscalls(&mut self, syscalls: &Syscalls) -> Result<(), Error> {
        self.switch(&syscalls.profile, Profile::Strict, Rule::Strict);
        self.switch(&syscalls.on_violation, Violation::Kill, Rule::Kill);
        self.list(&syscalls.allow, Rule::AllowCall)?;
        self.list(&syscalls.deny, Rule::DenyCall)
    }

    fn limits(&mut self, limits: &Limits) -> Result<(), Error> {
        for (limit, count) in [
            (Limit::Processes, &limits.processes),
            (Limit::OpenFiles, &limits.open_files),
        ] {
            if let Some(count) = count {
                self.add(count, Rule::Limit(limit, *count.value()));
            }
        }
        for (limit, text) in [
            (Limit::Memory, &limits.memory),
            (Limit::FileSize, &limits.file_size),
            (Limit::CpuTime, &limits.cpu_time),
            (Limit::WallTime, &limits.wall_time),
        ] {
            if let (Some(text), Some(units)) = (text, limit.units()) {
                let amount = units::parse(&text.value().0, units);
                let amount = amount.map_err(|why| self.source.error(text.span(), &why))?;
                self.add(text, Rule::Limit(limit, amount));
            }
        }
        Ok(())
    }

    fn macos(&mut self, macos: &Macos) -> Result<(), Error> {
        self.list(&macos.read, |path| Rule::MacFs(Fs::Read, path))?;
        self.list(&macos.execute, |path| Rule::MacFs(Fs::Execute, path))?;
        self.list(&macos.write, |path| Rule::MacFs(Fs::Write, path))?;
        self.switch(&macos.open, true, Rule::MacOpen);
        self.switch(&macos.loopback, true, Rule::MacLoopback);
        self.list(&macos.services, Rule::MacService)
    }

    fn parse<T: FromStr<Err = String>>(&self, text: &At<String>) -> Result<T, Error> {
        let parsed = text.value().parse();
        parsed.map_err(|why: String| self.source.error(text.span(), &why))
    }

    fn list<T>(&mut self, list: &List, rule: impl Fn(T) -> Rule) -> Result<(), Error>
    where
        T: FromStr<Err = String>,
    {
        for item in &list.0 {
            self.add(item, rule(self.parse(item)?));
        }
        Ok(())
    }

    fn add<T>(&mut self, at: &At<T>, rule: Rule) {
        let (is_enabled, span) = (true, at.span());
        self.statements.push(Statement {
            rule,
            is_enabled,
            span,
        });
    }

    fn switch<T: PartialEq>(&mut self, setting: &Option<At<T>>, on: T, rule: Rule) {
        if let Some(setting) = setting {
            let (is_enabled, span) = (*setting.value() == on, setting.span());
            self.statements.push(Statement {
                rule,
                is_enabled,
                span,
            });
        }
    }
}
