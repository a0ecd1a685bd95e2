//! The package registries that the user's own package managers report. The project's settings do not
//! count: it could name any host to send data to.

use super::draft::Draft;
use super::remote::{Remote, private_address};
use super::scan::Project;
use crate::tools::{Tools, answer};
use policy_format::net::{Host, Request};
use sandbox_plan::Context;
use std::fs;
use std::path::PathBuf;

/// The settings of npm that are carried over if the user has changed them, and their variables.
const NPM_SETTINGS: [(&str, &str); 10] = [
    ("ignore-scripts", "npm_config_ignore_scripts"),
    ("min-release-age", "npm_config_min_release_age"),
    ("audit", "npm_config_audit"),
    ("fund", "npm_config_fund"),
    ("save-exact", "npm_config_save_exact"),
    ("save-prefix", "npm_config_save_prefix"),
    ("engine-strict", "npm_config_engine_strict"),
    ("legacy-peer-deps", "npm_config_legacy_peer_deps"),
    (
        "omit-lockfile-registry-resolved",
        "npm_config_omit_lockfile_registry_resolved",
    ),
    ("nodedir", "npm_config_nodedir"),
];
const PIP_DEFAULTS: &str = "from pip._internal.models.index import PyPI as default
print(default.simple_url, 'https://' + default.file_storage_domain)";
const CARGO_TOML: &str = "package.name = 'a'\nlib.path = 'a'\nworkspace = {}
dependencies.sectool-asks-for-no-crate = '1'";
const POM_XML: &str = "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>
<parent><groupId>none</groupId><artifactId>none</artifactId><version>0</version><relativePath/></parent></project>";

struct Search<'a> {
    tools: &'a Tools,
    home: PathBuf,
    draft: &'a mut Draft,
}

pub fn add(tools: &Tools, context: &Context, project: &Project, draft: &mut Draft) {
    let home = context.home().unwrap_or("/".into());
    let mut search = Search { tools, home, draft };
    for toolchain in &project.toolchains {
        let (manager, answered) = match *toolchain {
            "rust" => ("cargo", search.cargo()),
            "node" => ("npm", search.npm()),
            "python" => ("pip", search.pip()),
            "go" => ("go", search.go()),
            "java" => ("mvn", search.maven()),
            _ => continue,
        };
        if answered.is_none() {
            search.draft.note(&format!(
                "{manager} named no registry: add yours with `sectool allow connect`."
            ));
        }
    }
    if project.toolchains.contains(&"python") {
        search.uv();
    }
    if project.toolchains.contains(&"node") {
        search.yarn();
    }
}

impl Search<'_> {
    /// Lets a run download from the registry, and not upload.
    fn allow(&mut self, url: &str, manager: &'static str) -> Option<Remote> {
        let url = Remote::parse(url)?;
        let is_new = !self.draft.requests.contains_key(&url.endpoint());
        let (requests, _) = self
            .draft
            .requests
            .entry(url.endpoint())
            .or_insert((Default::default(), manager));
        requests.extend(["GET /**", "HEAD /**"].map(String::from));
        // These two only ask, though they are a POST.
        let query = match manager {
            "npm" | "yarn" => Some("-/npm/v1/security/**"),
            "cargo" if url.path.ends_with(".git") || url.path.ends_with("index") => {
                Some("git-upload-pack")
            }
            _ => None,
        };
        let query = query.map(|it| format!("POST {}/{it}", url.path));
        requests.extend(query.filter(|it| it.parse::<Request>().is_ok()));
        if is_new
            && let Host::Name(name) = &url.host
            && let Some(ip) = private_address(name)
        {
            self.draft.resolve.insert(name.to_string(), ip);
        }
        if url.has_login {
            let host = url.endpoint();
            self.draft.note(&format!(
                "Your login for {host} is left out: give it as one of [secrets]."
            ));
        }
        Some(url)
    }

    /// Cargo has no stable way to print its settings. It does name the index that it fails to
    /// reach, and with a proxy of an unknown kind it fails before it opens a socket.
    fn cargo(&mut self) -> Option<()> {
        let scratch = tempfile::tempdir().ok()?;
        let manifest = scratch.path().join("Cargo.toml");
        fs::write(&manifest, CARGO_TOML).ok()?;
        let mut cargo = self.tools.command("cargo")?;
        cargo
            .args(["generate-lockfile", "--manifest-path"])
            .arg(manifest);
        for setting in [
            "http.proxy='none://none'",
            "net.retry=0",
            "net.offline=false",
            "net.git-fetch-with-cli=false",
        ] {
            cargo.args(["--config", setting]);
        }
        let output = answer(cargo.env_remove("NO_PROXY").env_remove("no_proxy"))?;
        let output = String::from_utf8_lossy(&output);
        let url = output
            .split('`')
            .rfind(|quoted| Remote::parse(quoted).is_some())?;
        // The default registry serves its files from a host beside its index.
        if let Host::Name(name) = self.allow(url, "cargo")?.host
            && let Some(site) = name.as_str().strip_prefix("index.")
        {
            self.allow(&format!("https://static.{site}"), "cargo");
        }
        Some(())
    }

    fn npm(&mut self) -> Option<()> {
        let listing = self.tools.ask("npm", &["config", "ls", "--long"])?;
        // A default that a setting replaces is listed too, as a comment.
        let is_mirror = listing
            .lines()
            .any(|line| line.starts_with("; registry = "));
        let mut found = None;
        for (key, value) in listing.lines().filter_map(|line| line.split_once(" = ")) {
            let value = value.trim_matches('"');
            if key == "registry" {
                found = self.allow(value, "npm");
            } else if let Some((_, variable)) = NPM_SETTINGS.iter().find(|it| it.0 == key) {
                if key == "nodedir" || listing.contains(&format!("\n; {key} = ")) {
                    self.draft.set.insert(variable, value.into());
                }
            } else if key.starts_with('@')
                && key.ends_with(":registry")
                && self.allow(value, "npm").is_some()
            {
                self.draft.note(&format!(
                    "~/.npmrc stays closed: repeat {key} in the project's .npmrc."
                ));
            }
        }
        let url = found?.plain;
        if is_mirror {
            self.draft.set.insert("npm_config_registry", url);
        }
        Some(())
    }

    /// Yarn 1 has the first key, and later versions the second.
    fn yarn(&mut self) {
        for key in ["registry", "npmRegistryServer"] {
            let output = self.tools.ask("yarn", &["config", "get", key]);
            if output.is_some_and(|output| self.allow(&output, "yarn").is_some()) {
                return;
            }
        }
    }

    fn pip(&mut self) -> Option<()> {
        let listing = self
            .tools
            .ask("python3", &["-m", "pip", "config", "list"])?;
        // From the weakest to the strongest.
        let setting = |key: &str| {
            let prefixes =
                ["global", "install", ":env:"].map(|section| format!("{section}.{key}="));
            let value = |prefix| listing.lines().find_map(|line| line.strip_prefix(prefix));
            let value = prefixes
                .iter()
                .rev()
                .find_map(|prefix| value(prefix.as_str()))?;
            Some(value.trim_matches('\'').replace("\\n", " "))
        };
        for (key, variable) in [
            ("extra-index-url", "PIP_EXTRA_INDEX_URL"),
            ("index-url", "PIP_INDEX_URL"),
        ] {
            let urls = setting(key).unwrap_or_default();
            let urls = urls
                .split_whitespace()
                .filter_map(|url| Some(self.allow(url, "pip")?.plain));
            let urls: Vec<_> = urls.collect();
            if !urls.is_empty() {
                self.draft.set.insert(variable, urls.join(" "));
            }
        }
        if let Some(hosts) = setting("trusted-host") {
            self.draft.set.insert("PIP_TRUSTED_HOST", hosts);
        }
        if setting("index-url").is_none() {
            let defaults = self.tools.ask("python3", &["-c", PIP_DEFAULTS])?;
            let (index, files) = defaults.lines().last()?.split_once(' ')?;
            self.allow(index, "pip").and(self.allow(files, "pip"))?;
        }
        Some(())
    }

    /// uv prints no settings, so this reads them. Its default index is pip's.
    fn uv(&mut self) -> Option<()> {
        let from_file = || {
            let config = self.tools.variable("XDG_CONFIG_HOME");
            let config = config.map_or(self.home.join(".config"), PathBuf::from);
            let settings: toml::Table = fs::read_to_string(config.join("uv/uv.toml"))
                .ok()?
                .parse()
                .ok()?;
            let mut indexes = settings
                .get("index")
                .and_then(toml::Value::as_array)
                .into_iter()
                .flatten();
            let default = indexes.find(|index| index.get("default") == Some(&true.into()));
            let url = default
                .and_then(|index| index.get("url"))
                .or(settings.get("index-url"))?;
            url.as_str().map(String::from)
        };
        let named = ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
            .iter()
            .find_map(|name| self.tools.variable(name));
        let url = self.allow(&named.map(String::from).or_else(from_file)?, "uv")?;
        self.draft.set.insert("UV_DEFAULT_INDEX", url.plain);
        Some(())
    }

    fn go(&mut self) -> Option<()> {
        let output = self.tools.ask("go", &["env", "GOPROXY", "GOSUMDB"])?;
        let mut lines = output.lines();
        let (proxies, checksums) = (lines.next()?, lines.next()?);
        let entries = proxies
            .split([',', '|'])
            .map(|entry| match self.allow(entry, "go") {
                Some(url) => url.plain,
                None => entry.into(),
            });
        let entries: Vec<String> = entries.collect();
        // What `go env -w` wrote is readable inside. A variable is not passed on.
        if self.tools.variable("GOPROXY").is_some() {
            self.draft.set.insert("GOPROXY", entries.join(","));
        }
        if self.tools.variable("GOSUMDB").is_some() {
            self.draft.set.insert("GOSUMDB", checksums.into());
        }
        // `off`, or `NAME[+KEY] [URL]`.
        let name = checksums
            .split(['+', ' '])
            .next()
            .filter(|name| *name != "off");
        let url = checksums.split_once(' ').map(|(_, url)| url.into());
        if let Some(url) = url.or(name.map(|name| format!("https://{name}"))) {
            self.allow(&url, "go's checksums");
        }
        entries
            .iter()
            .any(|entry| entry.contains("://"))
            .then_some(())
    }

    /// Offline, Maven names the repository, or its mirror, that it would have asked.
    fn maven(&mut self) -> Option<()> {
        if let Ok(settings) = fs::read_to_string(self.home.join(".m2/settings.xml")) {
            if ["<server>", "<password>"]
                .iter()
                .any(|tag| settings.contains(tag))
            {
                self.draft.note(
                    "~/.m2/settings.xml holds logins and stays closed: give mvn another with -s.",
                );
            } else {
                self.draft.read.insert(
                    "~/.m2/settings.xml".into(),
                    "it held no login when this was written",
                );
            }
        }
        let scratch = tempfile::tempdir().ok()?;
        // Without this directory, Maven would take its options from one further up.
        fs::create_dir(scratch.path().join(".mvn")).ok()?;
        fs::write(scratch.path().join("pom.xml"), POM_XML).ok()?;
        let mut mvn = self.tools.command("mvn")?;
        mvn.args([
            "--offline",
            "--batch-mode",
            "--quiet",
            "-Dmaven.repo.local=repository",
            "validate",
        ]);
        let output = answer(mvn.current_dir(scratch.path()))?;
        let output = String::from_utf8_lossy(&output);
        let (_, url) = output.split_once(") in offline mode")?.0.rsplit_once('(')?;
        self.allow(url, "mvn").map(drop)
    }
}
