//! What the file broker costs, as the processor time of all of a run's processes.

use crate::Result;
use crate::lab::{Lab, find};
use crate::report::Target::{AtMost, Information};
use crate::report::{Baseline, MILLISECONDS, Row};
use crate::sample::{self, Subject, medians, processor_time};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

const FILES: usize = 9_000;
const SOURCES: usize = 30;
pub const COMPILE: &str = "for file in c/*.c; do cc -O1 -c $file -o ${file%c}o; done";
const GRANTS: &str = "fs.write = '$CWD'\nfs.execute = '$CWD'\n";
const WRITES: &str = "fs.read_only = '$CWD/.git'";
const OPENS: &str = "fs.deny = '$CWD/.env'";

pub fn measure(lab: &Lab) -> Result<Vec<Row>> {
    let project = lab.new_project("brokered")?;
    fill(lab)?;
    // A short job takes more rounds to give a steady median. These options of tar are the defaults for all but root.
    let jobs = [
        ("build", "compile 30 C files", COMPILE, [1.2, 1.35], 7),
        (
            "search",
            "`grep -r` in 9,000 files",
            "grep -r item_7_7 tree",
            [1.5, 4.0],
            41,
        ),
        (
            "unpack",
            "unpack 9,000 files and remove them",
            "mkdir out; tar -xof tree.tar --no-same-permissions -C out; rm -r out",
            [3.2, 3.2],
            11,
        ),
    ];
    let mut rows = Vec::new();
    for (name, what, script, bounds, rounds) in jobs {
        let shell = find("sh")?;
        let confined = |mode: &str, rule| {
            lab.confined(
                &format!("{name}-{mode}"),
                &shell,
                &format!("{GRANTS}{rule}"),
            )
        };
        let commands = [
            lab.command(&shell),
            confined("writes", WRITES)?,
            confined("opens", OPENS)?,
        ];
        lab.settle()?;
        let [bare, writes, opens] = medians(rounds, commands.map(|it| running(it, script)))?;
        let bare = Baseline::new("unconfined", bare, MILLISECONDS);
        rows.push(bare.row(
            format!("Broker: {what}, with a `read_only`"),
            writes,
            AtMost(bounds[0]),
        ));
        rows.push(bare.row(
            format!("Broker: {what}, with a `deny`"),
            opens,
            AtMost(bounds[1]),
        ));
        if name == "search" {
            let commands = [lab.command(&shell), landstrip(lab, &project, &shell)?];
            let [bare, peer] = medians(rounds, commands.map(|it| running(it, script)))?;
            let bare = Baseline::new("unconfined", bare, MILLISECONDS);
            rows.push(bare.row("Broker: the same under landstrip", peer, Information));
        }
    }
    Ok(rows)
}

fn running<'a>(mut shell: Command, script: &str) -> Subject<'a> {
    shell.args(["-ec", script]).stdout(Stdio::null());
    processor_time(shell)
}

/// Another sandbox with a broker, which denies the same file.
fn landstrip(lab: &Lab, project: &Path, program: &Path) -> Result<Command> {
    let project = project.display();
    let policy = format!(
        r#"{{"filesystem": {{"allowWrite": ["{project}"], "denyRead": ["{project}/.env"]}}}}"#
    );
    fs::write(lab.path("landstrip.json"), policy)?;
    let mut command = lab.command(lab.peer("landstrip/node_modules/landstrip/bin/landstrip"));
    command
        .args(["run", "-p"])
        .arg(lab.path("landstrip.json"))
        .arg("--")
        .arg(program);
    Ok(command)
}

fn fill(lab: &Lab) -> Result<()> {
    for number in 0..FILES {
        let dir = format!("tree/{}/{}", number / 300, number / 15 % 20);
        fs::create_dir_all(&dir)?;
        let text = (0..300).map(|line| format!("#define item_{}_{line} {line}\n", number % 20));
        fs::write(format!("{dir}/{number}.h"), String::from_iter(text))?;
    }
    write_sources()?;
    sample::output(lab.command(find("tar")?).args(["-cf", "tree.tar", "tree"])).map(drop)
}

pub fn write_sources() -> Result<()> {
    fs::create_dir("c")?;
    for number in 0..SOURCES {
        let headers = ["stdio", "stdlib", "string"].map(|it| format!("#include <{it}.h>\n"));
        let function = |it| {
            format!(
                "int f{it}(char *s) {{ return printf(\"%zu\", strlen(s) + {it} * atoi(s)); }}\n"
            )
        };
        let text = headers.into_iter().chain((0..40).map(function));
        fs::write(format!("c/{number}.c"), String::from_iter(text))?;
    }
    Ok(())
}
