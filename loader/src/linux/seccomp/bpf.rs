//! From decisions to classic BPF.
//!
//! At install the kernel runs a filter once for each call number, so the filter's shape is the
//! largest part of start-up. This one is a binary search over runs of numbers with one decision.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};
use std::rc::Rc;

// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// One of the SECCOMP_RET values.
    Return(u32),
    /// A test, and what follows if it holds and if it does not.
    If(Rc<(Test, [Decision; 2])>),
}

/// Whether the masked low half of an argument is one of some values. Every argument that is tested
/// is an int to the kernel, which ignores the high half.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Test {
    pub argument: u32,
    pub mask: u32,
    pub values: Vec<u32>,
}

impl Decision {
    /// What the kernel returns for these arguments.
    pub fn on(&self, arguments: &[u64; 6]) -> u32 {
        match self {
            Decision::Return(action) => *action,
            Decision::If(choice) => {
                let (test, branches) = &**choice;
                let value = arguments[test.argument as usize] as u32 & test.mask;
                branches[usize::from(!test.values.contains(&value))].on(arguments)
            }
        }
    }

    /// The same tests, with other outcomes.
    pub fn map(&self, outcome: &impl Fn(u32) -> Decision) -> Decision {
        match self {
            Decision::Return(action) => outcome(*action),
            Decision::If(choice) => {
                let (test, [yes, no]) = &**choice;
                test.clone().then(yes.map(outcome), no.map(outcome))
            }
        }
    }
}

impl Test {
    pub fn then(self, yes: Decision, no: Decision) -> Decision {
        Decision::If(Rc::new((self, [yes, no])))
    }
}

/// `runs` holds the first number of each run, from 0 upwards. Calls of another ABI get `foreign`.
pub fn compile(arch: u32, foreign: u32, runs: &[(u32, &Decision)]) -> Vec<sock_filter> {
    let mut code = Code::default();
    code.search(runs);
    let native = code.push(BPF_LD | BPF_W | BPF_ABS, NUMBER);
    let foreign = code.push(BPF_RET, foreign);
    code.branch(BPF_JEQ, arch, native, foreign);
    code.push(BPF_LD | BPF_W | BPF_ABS, ARCH);
    code.reversed.reverse();
    code.reversed
}

/// Jumps only go forwards, so the program is written from its end, and every target is known.
#[derive(Default)]
struct Code {
    reversed: Vec<sock_filter>,
    /// Where each action is returned.
    returns: Vec<(u32, Label)>,
}

/// An instruction's distance from the end.
type Label = usize;

impl Code {
    fn search(&mut self, runs: &[(u32, &Decision)]) -> Label {
        if let [(_, decision)] = runs {
            return self.decide(decision);
        }
        let (below, above) = runs.split_at(runs.len() / 2);
        let (yes, no) = (self.search(above), self.search(below));
        self.branch(BPF_JGE, above[0].0, yes, no)
    }

    fn decide(&mut self, decision: &Decision) -> Label {
        let (test, [yes, no]) = match decision {
            Decision::If(choice) => &**choice,
            Decision::Return(action) => return self.give(*action),
        };
        let (yes, mut next) = (self.decide(yes), self.decide(no));
        for value in &test.values {
            next = self.branch(BPF_JEQ, *value, yes, next);
        }
        if test.mask != u32::MAX {
            self.push(BPF_ALU | BPF_AND, test.mask);
        }
        self.push(BPF_LD | BPF_W | BPF_ABS, ARGUMENTS + 8 * test.argument)
    }

    fn give(&mut self, action: u32) -> Label {
        if let Some((_, shared)) = self.returns.iter().find(|known| known.0 == action) {
            return *shared;
        }
        let label = self.push(BPF_RET, action);
        self.returns.push((action, label));
        label
    }

    fn branch(&mut self, comparison: u32, k: u32, yes: Label, no: Label) -> Label {
        let (yes, no) = (self.near(yes), self.near(no));
        let offset = |to| u8::try_from(self.distance(to)).expect("`near` leaves room");
        let (code, jt, jf) = ((BPF_JMP | comparison) as u16, offset(yes), offset(no));
        self.reversed.push(sock_filter { code, jt, jf, k });
        self.reversed.len() - 1
    }

    /// A conditional jump spans at most 255 instructions; a plain one in between spans any number.
    fn near(&mut self, target: Label) -> Label {
        match self.distance(target) {
            ..255 => target,
            far => self.push(BPF_JMP | BPF_JA, far as u32),
        }
    }

    fn distance(&self, target: Label) -> usize {
        self.reversed.len() - 1 - target
    }

    fn push(&mut self, code: u32, k: u32) -> Label {
        self.reversed.push(sock_filter {
            code: code as u16,
            jt: 0,
            jf: 0,
            k,
        });
        self.reversed.len() - 1
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Runs `program` as the kernel would.
    pub fn run(program: &[sock_filter], arch: u32, number: u32, arguments: [u32; 6]) -> u32 {
        let (mut at, mut a) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[at];
            let jump = |yes| usize::from(if yes { jt } else { jf });
            match u32::from(code) {
                BPF_RET => return k,
                0x20 if k == NUMBER => a = number,
                0x20 if k == ARCH => a = arch,
                0x20 => a = arguments[(k - ARGUMENTS) as usize / 8],
                0x54 => a &= k,
                0x05 => at += k as usize,
                0x15 => at += jump(a == k),
                0x35 => at += jump(a >= k),
                other => panic!("unknown instruction {other:#x}"),
            }
            at += 1;
        }
    }

    #[test]
    fn a_program_of_any_length_decides_as_its_runs_do() {
        for count in [1, 2, 7, 254, 255, 256, 900] {
            let decision = |n: u32| {
                let odd = Test {
                    argument: 2,
                    mask: 1,
                    values: vec![1],
                };
                match n % 5 {
                    0 => odd.then(Decision::Return(n), Decision::Return(7)),
                    _ => Decision::Return(n % 300),
                }
            };
            let runs: Vec<_> = (0..count).map(|n| (n * 2, decision(n))).collect();
            let runs: Vec<_> = runs
                .iter()
                .map(|(first, decision)| (*first, decision))
                .collect();
            let program = compile(1, 9999, &runs);
            assert_eq!(run(&program, 2, 0, [0; 6]), 9999);
            for number in 0..count * 2 + 3 {
                let n = (number / 2).min(count - 1);
                let expected = if n % 5 == 0 { [7, n] } else { [n % 300; 2] };
                assert_eq!(
                    [2, 3].map(|a| run(&program, 1, number, [0, 0, a, 0, 0, 0])),
                    expected
                );
            }
        }
    }
}
