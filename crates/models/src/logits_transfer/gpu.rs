//! On a GPU the logits stay where they are, and the scheduler asks about them.

use std::any::Any;
use std::io;
use std::sync::Arc;

use unloop_core::{
    Answer, Answers, DeviceRow, DeviceRows, Edit, Error, Listed, Narrowing, Question, Result, Row, Shortlist,
    Token, failure,
};
use unloop_kernels::Rows;
use unloop_kernels::gpu::{BestRequest, Change, Gpu, Runtime, SelectionReply, SelectionRequest};

struct PassLogits<R: Runtime> {
    gpu: Gpu<R>,
    rows: Rows<Gpu<R>>,
}

impl<R: Runtime> super::LogitsTransfer for Gpu<R> {
    const IS_ASYNCHRONOUS: bool = true;

    fn transfer(&self, rows: Rows<Self>) -> Vec<Row> {
        let count = rows.dims()[0];
        let pass = Arc::new(PassLogits { gpu: self.clone(), rows });
        (0..count).map(|row| Row::Device(DeviceRow::new(pass.clone(), row))).collect()
    }

    fn finish(&self) -> Result<()> {
        Gpu::finish(self).map_err(failed)
    }
}

fn failed(cause: io::Error) -> Error {
    failure!("the GPU failed; if it is out of memory, lower --batch or --kv-memory").because(cause)
}

impl<R: Runtime> DeviceRows for PassLogits<R> {
    fn ask(&self, questions: &[Question]) -> Answers {
        let replies = self.gpu.select(&questions.iter().map(request).collect::<Vec<_>>());
        Box::new(|| Ok(replies().map_err(failed)?.into_iter().map(answer).collect()))
    }
}

fn request<R: Runtime>(question: &Question) -> SelectionRequest<'_, R> {
    let pass: &PassLogits<R> =
        (&*question.rows as &dyn Any).downcast_ref().expect("all rows are of one model");
    let change = |&(token, edit): &(Token, Edit)| match edit {
        Edit::Ban => (token, Change::Remove),
        Edit::Add(amount) => (token, Change::Add(amount)),
        Edit::Divide(divisor) => (token, Change::Divide(divisor)),
    };
    let best = |narrowing: &Narrowing| BestRequest {
        changes: narrowing.edits.iter().map(change).collect(),
        count: narrowing.count,
        temperature: narrowing.normaliser_at,
    };
    SelectionRequest { rows: &pass.rows, row: question.row, best: question.narrowing.as_ref().map(best) }
}

fn answer(reply: SelectionReply) -> Answer {
    match reply {
        SelectionReply::Row(values) => Answer::Whole(values),
        SelectionReply::Best { before, after, log_sum } => Answer::Narrowed(Shortlist {
            best: after
                .into_iter()
                .map(|best| Listed { token: best.column, logit: best.value, unedited: best.unchanged })
                .collect(),
            favourite: (before[0].column, before[0].value),
            runner_up: before.get(1).map_or(f32::NEG_INFINITY, |second| second.value),
            log_normaliser: log_sum,
        }),
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand::seq::IndexedRandom;
    use unloop_core::Distribution;
    use unloop_core::testkit::seeded;
    use unloop_kernels::Kernels;

    use super::*;

    const EDITS: [Edit; 7] = [
        Edit::Ban,
        Edit::Add(8.0),
        Edit::Add(-1.0),
        Edit::Add(f32::MAX),
        Edit::Add(f32::MIN),
        Edit::Divide(2.0),
        Edit::Divide(0.25),
    ];

    fn ranked(row: &[f32]) -> Vec<(Token, f32)> {
        let mut ranked: Vec<_> = (0..).zip(row.iter().copied()).collect();
        ranked.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
        ranked
    }

    #[test]
    #[ignore = "needs a GPU, or Mesa's software Vulkan"]
    fn edits_and_shortlists_equal_the_host_s() {
        let gpu = unloop_kernels::gpu::for_tests(false);
        for (seed, width) in (0..).zip([1, 3, 257, 5000, 70_000]) {
            let rng = &mut seeded(seed);
            // Few values, so that there are ties, and powers of two, which every device divides exactly.
            let values: Vec<f32> = (0..3 * width).map(|_| rng.random_range(-20..20) as f32 / 4.0).collect();
            let rows = gpu.run(|| {
                burn_tensor::Tensor::<_, 1>::from_data(&values[..], &Default::default()).reshape([3, width])
            });
            let pass: Arc<dyn DeviceRows> = Arc::new(PassLogits { gpu: gpu.clone(), rows });
            let questions = [2, 0, 2, 1, 1, 0].map(|row| {
                let edits = (0..rng.random_range(0..90))
                    .map(|_| (rng.random_range(0..width.min(40)) as Token, *EDITS.choose(rng).unwrap()))
                    .collect();
                let count = rng.random_range(0..50);
                Question {
                    rows: pass.clone(),
                    row,
                    narrowing: (count > 9).then_some(Narrowing { edits, count, normaliser_at: Some(0.5) }),
                }
            });
            for (answer, question) in pass.ask(&questions)().unwrap().into_iter().zip(questions) {
                let mut row = values[question.row * width..][..width].to_vec();
                match (answer, question.narrowing) {
                    (Answer::Whole(whole), None) => assert_eq!(whole, row),
                    (Answer::Narrowed(shortlist), Some(Narrowing { edits, count, .. })) => {
                        let (unedited, before) = (row.clone(), ranked(&row));
                        assert_eq!(shortlist.favourite, before[0]);
                        assert_eq!(
                            shortlist.runner_up,
                            before.get(1).map_or(f32::NEG_INFINITY, |second| second.1)
                        );
                        for &(token, edit) in &edits {
                            row[token as usize] = edit.apply(row[token as usize]);
                        }
                        let listed =
                            |(token, logit)| Listed { token, logit, unedited: unedited[token as usize] };
                        let best: Vec<Listed> = ranked(&row).into_iter().take(count).map(listed).collect();
                        assert_eq!(shortlist.best, best, "width {width}");
                        if best[0].logit.abs() < 100.0 {
                            let colder: Vec<f32> = row.iter().map(|logit| logit / 0.5).collect();
                            let error = shortlist.log_normaliser.unwrap()
                                - Distribution::new(&colder).log_normaliser();
                            assert!(error.abs() < 1e-5, "{error} at width {width}");
                        }
                    }
                    _ => panic!("the answer is not of the kind that was asked for"),
                }
            }
        }
    }
}
