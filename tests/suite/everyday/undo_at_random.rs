//! Random changes under `sectool run`, and then `undo`: the first tree comes back, however that is interrupted.

use super::*;

/// Its arguments are a seed and a number of operations. Few names make them meet often.
const OPERATIONS: &str = r#"
import ctypes, os, random, shutil, sys
random.seed(sys.argv[1])
def name(): return '/'.join(random.choice('abc') for _ in range(random.choice([1, 1, 2, 2, 3])))
def write(mode):
    with open(name(), mode) as file: file.write(random.randbytes(random.randrange(20)))
def exchange():
    if ctypes.CDLL(None).syscall({'x86_64': 316}.get(os.uname().machine, 276), -100, name().encode(), -100, name().encode(), 2): raise OSError
def change_mode():
    path = name()
    os.chmod(path, random.choice([0o700, 0o750, 0o1777] if os.path.isdir(path) else [0o600, 0o644, 0o755]))
operations = [
    lambda: write('wb'), lambda: write('wb'), lambda: write('ab'), lambda: write('r+b'), lambda: os.makedirs(name()), lambda: os.mkdir(name()),
    lambda: os.unlink(name()), lambda: os.rmdir(name()), lambda: shutil.rmtree(name()), lambda: os.rename(name(), name()),
    lambda: os.symlink(name(), name()), lambda: os.link(name(), name(), follow_symlinks=False), lambda: os.truncate(name(), 3),
    lambda: os.utime(name(), (1, 1)), change_mode, exchange,
]
left = int(sys.argv[2])
for _ in range(left * 200):
    try: random.choice(operations)()
    except OSError: continue
    left -= 1
    if not left: break
"#;

fn change(run: Run, seed: &str, count: u32) {
    run.args(&["python3", "-ISc", OPERATIONS, seed, &count.to_string()])
        .output()
        .assert_status(0);
}

fn prepare(world: &World, seed: u64) -> Vec<String> {
    approve(
        world
            .require("python3")
            .file("a/a/a", "1")
            .file("a/b", "2")
            .file("b/c", "3"),
        "extends = 'python'\nfs.write = '.'",
    );
    change(world.direct(), &format!("first {seed}"), 12);
    snapshot(world)
}

#[test]
fn the_first_tree_comes_back_and_then_the_second() {
    for seed in seeds(0..12) {
        check(UNDO, |world| {
            let first = prepare(world, seed);
            change(world.everyday(), &seed.to_string(), 40);
            let second = snapshot(world);
            let output = sectool(world, "undo");
            assert_eq!(snapshot(world), first, "seed {seed}\n{output}");
            let (_, back) = output
                .assert_status(0)
                .stdout
                .rsplit_once("`sectool ")
                .unwrap();
            let output = sectool(world, back.split('`').next().unwrap());
            assert_eq!(snapshot(world), second, "seed {seed}\n{output}");
        });
    }
}

/// strace makes `fault` happen at each call in turn by which `undo` changes anything.
fn assert_goes_on_after(fault: &str) {
    for seed in seeds(1..2) {
        check(UNDO, |world| {
            let (mut interruptions, calls) = (
                0,
                "pwrite64 linkat unlinkat mkdirat renameat renameat2 symlinkat fchmod copy_file_range",
            );
            let first = prepare(world.require("strace"), seed);
            for call in calls.split(' ') {
                for count in 1.. {
                    change(world.everyday(), &seed.to_string(), 6);
                    let strace = format!(
                        "strace -o ../trace -e trace={call} -e inject={call}:{fault}:when={count} sectool undo"
                    );
                    world.direct().words(&strace).output();
                    let output = sectool(world, "undo");
                    assert_eq!(
                        snapshot(world),
                        first,
                        "seed {seed}, {call} {count}\n{output}"
                    );
                    output.assert_status(0);
                    if world
                        .contents("~/trace")
                        .matches(&format!("{call}("))
                        .count()
                        < count
                    {
                        break;
                    }
                    interruptions += 1;
                }
            }
            assert!(interruptions > 10, "{interruptions}");
        });
    }
}

#[test]
fn an_undo_that_is_killed_at_any_step_goes_on() {
    assert_goes_on_after("signal=KILL");
}

#[test]
fn an_undo_that_finds_no_room_at_any_step_goes_on() {
    assert_goes_on_after("error=ENOSPC");
}
