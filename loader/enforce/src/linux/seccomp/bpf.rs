//! From decisions to classic BPF.
//!
//! `seccompiler` compiles each condition on an argument. The dispatch on the call's number and the
//! actions are written here, because its filters have one action for all matches, lack user
//! notification, and compare the numbers one by one. At install the kernel runs a filter once for
//! each number, so that shape adds about 3 ms to a start. This one is a binary search over spans.

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use seccompiler::{BpfProgram, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};
use std::rc::Rc;

// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;

/// They are compared in turn.
const MAX_EXCEPTIONS: usize = 4;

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
    pub argument: u8,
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
                let value = arguments[usize::from(test.argument)] as u32 & test.mask;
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

    /// The instructions that compare the argument with one of the values.
    fn rule(&self, value: u32) -> BpfProgram {
        let comparison = match self.mask {
            u32::MAX => SeccompCmpOp::Eq,
            mask => SeccompCmpOp::MaskedEq(mask.into()),
        };
        SeccompCondition::new(
            self.argument,
            SeccompCmpArgLen::Dword,
            comparison,
            value.into(),
        )
        .and_then(|condition| SeccompRule::new(vec![condition]))
        .expect("a call has six arguments")
        .into()
    }
}

/// The numbers from `first` to the next span's.
struct Span<'a> {
    first: u32,
    decision: &'a Decision,
    /// A single number takes one comparison here, and two as a span of its own.
    exceptions: Vec<(u32, &'a Decision)>,
}

/// `table` has the decision for each number, and its last for all higher ones. Calls of another ABI
/// get `foreign`.
pub fn compile(arch: u32, foreign: u32, table: &[Decision]) -> Vec<sock_filter> {
    let mut code = Code::default();
    code.search(&spans(table));
    let native = code.push(BPF_LD | BPF_W | BPF_ABS, NUMBER);
    let foreign = code.push(BPF_RET, foreign);
    code.branch(BPF_JEQ, arch, native, foreign);
    code.push(BPF_LD | BPF_W | BPF_ABS, ARCH);
    code.reversed.reverse();
    code.reversed
}

fn spans(table: &[Decision]) -> Vec<Span<'_>> {
    let (mut spans, mut next) = (Vec::<Span>::with_capacity(64), 0);
    for run in table.chunk_by(Decision::eq) {
        let (first, decision) = (next as u32, &run[0]);
        next += run.len();
        let is_single = run.len() == 1 && next < table.len();
        match spans.last_mut() {
            Some(last) if last.decision == decision => {}
            Some(last) if is_single && last.exceptions.len() < MAX_EXCEPTIONS => {
                last.exceptions.push((first, decision))
            }
            _ => spans.push(Span {
                first,
                decision,
                exceptions: Vec::new(),
            }),
        }
    }
    spans
}

/// Jumps only go forwards, so the program is written from its end, and every target is known.
#[derive(Default)]
struct Code<'a> {
    reversed: Vec<sock_filter>,
    /// Where each decision is made.
    made: Vec<(&'a Decision, Label)>,
}

/// An instruction's distance from the end.
type Label = usize;

impl<'a> Code<'a> {
    fn search(&mut self, spans: &[Span<'a>]) -> Label {
        if let [span] = spans {
            let mut next = self.decide(span.decision);
            for (number, decision) in &span.exceptions {
                let yes = self.decide(decision);
                next = self.branch(BPF_JEQ, *number, yes, next);
            }
            return next;
        }
        let (below, above) = spans.split_at(spans.len() / 2);
        let (yes, no) = (self.search(above), self.search(below));
        self.branch(BPF_JGE, above[0].first, yes, no)
    }

    fn decide(&mut self, decision: &'a Decision) -> Label {
        if let Some((_, shared)) = self.made.iter().find(|made| made.0 == decision) {
            return *shared;
        }
        let label = match decision {
            Decision::Return(action) => self.push(BPF_RET, *action),
            Decision::If(choice) => self.choose(&choice.0, &choice.1),
        };
        self.made.push((decision, label));
        label
    }

    fn choose(&mut self, test: &Test, [yes, no]: &'a [Decision; 2]) -> Label {
        let (yes, mut next) = (self.decide(yes), self.decide(no));
        for value in &test.values {
            // A rule runs on into the next instruction if it matches, and skips that if it does not.
            self.jump(next);
            self.jump(yes);
            let rule = test.rule(*value).into_iter().rev();
            self.reversed.extend(rule.map(|it| sock_filter {
                code: it.code,
                jt: it.jt,
                jf: it.jf,
                k: it.k,
            }));
            next = self.reversed.len() - 1;
        }
        next
    }

    fn jump(&mut self, target: Label) -> Label {
        self.push(BPF_JMP | BPF_JA, self.distance(target) as u32)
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
            _ => self.jump(target),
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
    use fastrand::Rng;

    const ARGUMENTS: u32 = 16;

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

    fn any_decision(random: &mut Rng, kinds: u32) -> Decision {
        if random.u8(..5) > 0 {
            return Decision::Return(random.u32(..kinds));
        }
        let test = Test {
            argument: random.u8(..2),
            mask: [1, u32::MAX][random.usize(..2)],
            values: (0..random.u32(1..3)).collect(),
        };
        test.then(any_decision(random, kinds), any_decision(random, kinds))
    }

    #[test]
    fn a_program_of_any_shape_decides_as_its_table_does() {
        let mut random = Rng::with_seed(1);
        let lengths = (1..=8).cycle().take(800).chain([254, 255, 256, 900]);
        for (runs, kinds) in lengths.flat_map(|runs| [(runs, 2), (runs, 300)]) {
            let run_of_any = |_| vec![any_decision(&mut random, kinds); random.usize(1..3)];
            let table: Vec<_> = (0..runs).flat_map(run_of_any).collect();
            let program = compile(1, 9999, &table);
            assert_eq!(run(&program, 2, 0, [0; 6]), 9999);
            for number in (0..table.len() as u32 + 2).chain([1 << 30, u32::MAX]) {
                let decision = &table[(number as usize).min(table.len() - 1)];
                for [a, b] in [[0, 0], [1, 2], [2, 1], [3, 3]] {
                    let arguments = [a, b, 0, 0, 0, 0];
                    let expected = decision.on(&arguments.map(u64::from));
                    assert_eq!(run(&program, 1, number, arguments), expected);
                }
            }
        }
    }
}
