//! The GitHub Action's last step, run with the command and the environment that action.yml gives it.

use std::fs;
use std::path::Path;
use std::process::Command;

const ACTION: &str = include_str!("../../action.yml");
const SECTOOL: &str = env!("CARGO_BIN_EXE_sectool");
const UNSTAMPED: &str = "/usr/bin/true";

struct Job(tempfile::TempDir);

impl Job {
    /// A checkout with two executables, a key, and a last release that could write the project.
    fn new(policy: &str) -> Job {
        let job = Job(tempfile::tempdir().unwrap());
        job.write("sandbox.toml", policy);
        job.write("old.toml", "fs.write = '.'");
        job.sh(&format!(
            "mkdir dist; cp {UNSTAMPED} dist/a; cp {UNSTAMPED} 'dist/b c'
             $SECTOOL embed old.toml {UNSTAMPED} -o last
             for key in key other; do ssh-keygen -qt ed25519 -N '' -f $key; done
             echo ci $(cat key.pub) > signers"
        ));
        job
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-eo", "pipefail", "-c", script]);
        command.current_dir(&self.0).env("SECTOOL", SECTOOL);
        command
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}\n{output:?}");
    }

    /// Gives the summary. The log is in the file `log`.
    #[track_caller]
    fn run(&self, inputs: &[(&str, &str)], status: i32) -> String {
        let usual = [
            ("files", "dist/*"),
            ("previous", "last"),
            ("sectool", SECTOOL),
        ];
        let mut step = self.shell(ACTION.rsplit_once("run: ").unwrap().1);
        for line in ACTION.lines() {
            if let Some((variable, name)) = line.trim().split_once(": ${{ inputs.") {
                let name = name.trim_end_matches(" }}");
                let given = inputs.iter().chain(&usual).find(|input| input.0 == name);
                step.env(
                    variable,
                    given.map_or_else(|| default(name), |input| input.1),
                );
            }
        }
        for (variable, file) in [("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_OUTPUT", "out")] {
            self.write(file, "");
            step.env(variable, file);
        }
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let output = step.env("GITHUB_ACTION_PATH", root).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{inputs:?}\n{output:?}");
        self.write("log", [output.stdout, output.stderr].concat());
        self.read("summary")
    }

    #[track_caller]
    fn assert_nothing_is_stamped(&self) {
        self.sh(&format!("for f in dist/*; do cmp {UNSTAMPED} \"$f\"; done"));
    }
}

fn default(input: &str) -> &'static str {
    let (_, rest) = ACTION.split_once(&format!("\n  {input}:\n")).unwrap();
    let (_, rest) = rest.split_once("default: ").unwrap();
    rest.lines().next().unwrap().trim_matches('"')
}

#[test]
fn a_narrower_policy_is_stamped_signed_and_verified() {
    let job = Job::new("fs.write = 'src'");
    let key = job.read("key");
    // A secret loses its final line break.
    let summary = job.run(&[("signing-key", key.trim()), ("signers", "signers")], 0);
    job.sh(
        r#"for f in dist/*; do $SECTOOL verify "$f" --policy sandbox.toml --signers signers; done"#,
    );
    assert!(summary.contains("+ fs.write = \"$CWD/src\""), "{summary}");
    assert!(summary.contains("dist/b c: ok, signed by"), "{summary}");
    assert_eq!(job.read("out"), "wider=false\n");
    assert!(!(summary + &job.read("log")).contains(key.lines().nth(3).unwrap()));
}

#[test]
fn a_wider_policy_stops_the_job_until_it_is_allowed() {
    let job = Job::new("net.allow = 'a.test'");
    let summary = job.run(&[], 1);
    assert!(summary.contains("Wider:\n+ net.allow = \"a.test\""));
    assert_eq!(job.read("out"), "wider=true\n");
    job.run(&[("files", "none"), ("allow-wider", "true")], 0);
    job.assert_nothing_is_stamped();
    job.run(&[("allow-wider", "true")], 0);
    job.sh("$SECTOOL verify dist/a --policy sandbox.toml");
}

#[test]
fn a_faulty_or_risky_policy_stops_the_job() {
    let job = Job::new("fs.wirte = '.'");
    assert!(job.run(&[], 1).contains("wirte"));
    job.write("sandbox.toml", "fs.write = '~'");
    job.run(&[("previous", "none"), ("deny-warnings", "true")], 1);
    job.assert_nothing_is_stamped();
    job.run(&[("previous", "none")], 0);
}

#[test]
fn a_missing_input_switches_no_gate_off() {
    let job = Job::new("");
    for input in [
        ("previous", ""),
        ("previous", "missing"),
        ("previous", "dist/a"),
        ("files", " \n"),
        ("files", "dist/a\nmissing/*"),
        ("files", "dist/a\nold.toml"),
        ("files", "dist/**a"),
        ("files", "dist/**/missing"),
        ("signers", "signers"),
        ("signing-key", "no key"),
        ("deny-warnings", "yes"),
        ("sectool", "./missing"),
    ] {
        let summary = job.run(&[input], 2);
        assert!(summary.contains("**Failed.**"), "{input:?}");
        job.assert_nothing_is_stamped();
    }
}

#[test]
fn a_double_star_stands_for_any_depth() {
    let agents = [
        "build/agent",
        "build/.hidden/agent",
        "build/linux/agent",
        "build/linux/arm 64/[v8]/agent",
    ];
    let others = ["elsewhere/agent", "build/linux/helper"];
    for (files, expected) in [
        ("build/**/agent", agents.to_vec()),
        ("b*/**/**/ag?nt\r\n", agents.to_vec()),
        ("**/linux/**/agent", agents[2..].to_vec()),
        ("build/linux/**", [&agents[2..], &others[1..]].concat()),
        ("build/*/agent", vec![agents[2], others[0]]),
        ("ROOT/build/**/agent", agents.to_vec()),
    ] {
        let job = Job::new("");
        let all = [&agents[..], &others].concat();
        for file in &all {
            job.sh(&format!(
                "mkdir -p \"$(dirname '{file}')\"; cp {UNSTAMPED} '{file}'"
            ));
        }
        job.sh("ln -s ../elsewhere build/link; ln -s . build/linux/loop");
        let files = files.replace("ROOT", job.0.path().to_str().unwrap());
        job.run(&[("files", &files)], 0);
        let is_stamped = |file: &&str| {
            let verify = job.shell(&format!("$SECTOOL verify '{file}'")).output();
            verify.unwrap().status.success()
        };
        let stamped: Vec<_> = all.into_iter().filter(is_stamped).collect();
        assert_eq!(stamped, expected, "{files}");
    }
}

#[test]
fn a_key_that_hosts_would_refuse_fails_the_job() {
    let job = Job::new("");
    let inputs = [("signing-key", &*job.read("other")), ("signers", "signers")];
    assert!(job.run(&inputs, 1).contains("does not verify"));
}

#[test]
fn inputs_stay_text() {
    let job = Job::new("");
    let (file, policy) = ("-o $(touch ran) `touch ran`;'\"", "--help ``` $(touch ran)");
    job.write(file, fs::read(UNSTAMPED).unwrap());
    job.write(policy, "");
    for files in [file, "-o $(touch ran)*"] {
        let summary = job.run(&[("files", files), ("policy", policy)], 0);
        assert!(summary.contains("``````text\n--help ```"), "{summary}");
    }
    job.sh("test ! -e ran; $SECTOOL verify ./-o*");
    let log = job.read("log");
    let token = log
        .lines()
        .next()
        .unwrap()
        .strip_prefix("::stop-commands::");
    assert!(log.ends_with(&format!("::{}::\n", token.unwrap())));
    assert!(!(ACTION.lines()).any(|line| line.contains("run:") && line.contains("${{")));
}

#[test]
fn the_gitlab_recipe_runs_as_written() {
    let (_, recipe) = include_str!("../../docs/ci.md")
        .split_once("  script:\n")
        .unwrap();
    let lines = recipe.lines().map_while(|line| line.strip_prefix("    - "));
    let script = lines.collect::<Vec<_>>().join("\n");
    let script = format!("sectool() {{ $SECTOOL \"$@\"; }}; SIGNING_KEY=key\n{script}");
    let job = Job::new("net.local = true");
    job.sh("mkdir previous; mv last previous/agent; mv signers allowed_signers");
    assert_eq!(job.shell(&script).output().unwrap().status.code(), Some(1));
    job.assert_nothing_is_stamped();
    job.write("sandbox.toml", "");
    job.sh(&script);
    job.sh("$SECTOOL verify dist/a --signers allowed_signers");
}

#[test]
#[cfg(target_os = "linux")]
fn strip_keeps_a_stamp_and_breaks_its_signature() {
    Job::new("").sh("$SECTOOL embed sandbox.toml dist/a --sign key; strip dist/a
         $SECTOOL diff dist/a sandbox.toml; $SECTOOL diff sandbox.toml dist/a
         if $SECTOOL verify dist/a; then exit 1; fi
         $SECTOOL embed sandbox.toml dist/a --sign key; $SECTOOL verify dist/a --signers signers");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn self_makes_each_file_carry_the_loader() {
    let job = Job::new("");
    job.write(
        "loader.c",
        format!(
            r#"__attribute__((section(".sandbox_stub"))) char stub[] = "a dummy"; char role[] = "{}"; int main() {{}}"#,
            sandbox_launch::LOADER
        ),
    );
    job.sh("cc -pie -fPIE loader.c -o loader");
    job.run(&[("self", "yes")], 2);
    job.assert_nothing_is_stamped();
    job.run(&[("self", "true"), ("loader", "loader")], 0);
    job.sh("grep -q 'a dummy' dist/a; grep -q 'a dummy' 'dist/b c'");
}
