//! Random git commands over guarded files give what they give in a direct run.

use super::*;

const FILES: [&str; 7] = [
    ".envrc",
    ".mcp.json",
    ".vscode/tasks.json",
    ".vscode/a/b.json",
    "pkg/.husky/pre-commit",
    "pkg/source",
    "plain",
];
const BRANCHES: [&str; 4] = ["main", "b1", "b2", "b3"];

/// Each branch starts from an earlier one. A merge makes no new version of a file, which would be held.
fn history(random: &mut fastrand::Rng) -> String {
    let mut script = String::from("echo '* -merge' >.git/info/attributes\n");
    for (index, branch) in BRANCHES.iter().enumerate().skip(1) {
        script += &format!(
            "git switch -qc {branch} {}\n",
            BRANCHES[random.usize(..index)]
        );
        for _ in 0..2 {
            for _ in 0..3 {
                let (file, version) = (FILES[random.usize(..FILES.len())], random.u32(..));
                script += &match random.u8(..5) {
                    0 => format!("rm -f {file}\n"),
                    _ => format!(
                        "mkdir -p $(dirname {file}); seq {version} {version} >{file}; chmod {} {file}\n",
                        if file.contains("husky") { 755 } else { 644 }
                    ),
                };
            }
            script += "git add -A; git commit -q --allow-empty -m step\n";
        }
    }
    script
}

fn command(random: &mut fastrand::Rng, step: usize) -> String {
    let (branch, file) = (
        BRANCHES[random.usize(..4)],
        FILES[random.usize(..FILES.len())],
    );
    let side = ["", "-Xours", "-Xtheirs"][random.usize(..3)];
    let or_abort =
        |verb: &str, rest: &str| format!("git {verb} {side} {rest} || git {verb} --abort");
    match random.u8(..15) {
        0 | 1 => format!("git switch {branch}"),
        2 => format!("git switch -f --detach {branch}~"),
        3 => format!("git reset --hard {branch}"),
        4 => or_abort("merge", &format!("--no-edit {branch}")),
        5 => or_abort("rebase", &format!("--autostash {branch}")),
        6 => or_abort("cherry-pick", branch),
        7 => or_abort("revert", &format!("--no-edit {branch}")),
        8 => format!("git checkout {branch} -- {file}"),
        9 => format!("git restore --source {branch} --staged --worktree ."),
        10 => "git stash".into(),
        11 => "git stash pop || git reset --hard".into(),
        12 => format!("git rm -f {file}"),
        13 => format!("echo {step} >>plain; git add plain"),
        _ => format!("git commit -am {step}"),
    }
}

#[test]
fn random_commands_match_a_direct_run() {
    for seed in seeds(0..4) {
        check(GUARDED_GIT, |world| {
            let mut random = fastrand::Rng::with_seed(seed);
            repository(world, &history(&mut random));
            let step = |step| {
                format!(
                    "({}) >&2; echo {step}: $?; git status -s\n",
                    command(&mut random, step)
                )
            };
            let steps = String::from_iter((0..30).map(step));
            assert_as_unconfined(world, &format!("set +e # seed {seed}\n{steps}"));
        });
    }
}
