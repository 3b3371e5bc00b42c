//! What an arm does to the texts that the baseline had right. A gain on other prompts does not hide it.

use crate::prelude::*;

fn is_answer_lost(text: &Text) -> Option<bool> {
    text.baseline?.is_correct?.then_some(!text.is_correct?)
}

fn is_altered(text: &Text) -> Option<bool> {
    let baseline = text.baseline?;
    baseline.is_sound.then_some(!baseline.is_same)
}

fn metrics(_: &Setting) -> Vec<Metric> {
    vec![
        Metric::rate("answers_lost", Goal::Lower, is_answer_lost)
            .described(
                "answers lost",
                "Of the prompts that the baseline has right, the share that the arm has wrong.",
            )
            .of_whole_text()
            .vital()
            .main(1),
        Metric::rate("sound_altered", Goal::Lower, is_altered)
            .described(
                "sound texts altered",
                "Of the baseline's texts that ended without a loop, the share that the arm changes.",
            )
            .of_whole_text()
            .regardless_of_human()
            .role(Role::SideEffect)
            .main(0),
    ]
}

register_metric!(metrics);

#[test]
fn only_what_the_baseline_had_right_can_be_harmed() {
    let values = |was_good: bool, is_good: bool| {
        let baseline =
            Some(crate::Baseline { is_correct: Some(was_good), is_sound: was_good, is_same: is_good });
        let text = || Text { baseline, is_correct: Some(is_good), ..Text::default() };
        ["answers_lost", "sound_altered"]
            .map(|name| crate::testing::value_of(name, &Setting::default(), text()))
    };
    assert_eq!([values(true, false), values(true, true)], [[Some(1.0); 2], [Some(0.0); 2]]);
    assert_eq!([values(false, false), values(false, true)], [[None; 2]; 2]);
}
