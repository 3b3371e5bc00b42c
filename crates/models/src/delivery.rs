//! How logits get from the kernels to the controller.

use rayon::prelude::*;
use unloop_core::Logits;
use unloop_kernels::{Cpu, Kernels, Plain, Rows};

pub trait Delivery: Kernels {
    /// Whether the logits stay on a device, and the pass may still be running.
    const IS_ASYNCHRONOUS: bool = false;

    fn deliver(&self, logits: Rows<Self>) -> Vec<Logits> {
        let (width, data) = (logits.dims()[1], logits.into_data().convert::<f32>());
        data.as_slice()
            .expect("they were just made f32")
            .par_chunks(width)
            .map(|row| row.to_vec().into())
            .collect()
    }
}

impl Delivery for Cpu {}

impl<B: burn::tensor::backend::Backend> Delivery for Plain<B> {}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu {
    use std::any::Any;
    use std::sync::Arc;

    use unloop_core::{
        Answer, Answers, DeviceRows, Edit, Logits, Narrowing, Question, Shortlist, Token, failure,
    };
    use unloop_kernels::Rows;
    use unloop_kernels::gpu::{Change, Gpu, Reply, Request, Runtime};

    struct PassLogits<R: Runtime> {
        gpu: Gpu<R>,
        rows: Rows<Gpu<R>>,
    }

    impl<R: Runtime> super::Delivery for Gpu<R> {
        const IS_ASYNCHRONOUS: bool = true;

        fn deliver(&self, rows: Rows<Self>) -> Vec<Logits> {
            let (count, pass) = (rows.dims()[0], Arc::new(PassLogits { gpu: self.clone(), rows }));
            (0..count).map(|row| Logits::on_device(pass.clone(), row)).collect()
        }
    }

    impl<R: Runtime> DeviceRows for PassLogits<R> {
        fn ask(&self, questions: &[Question]) -> Answers {
            let replies = self.gpu.select(&questions.iter().map(request).collect::<Vec<_>>());
            Box::new(|| match replies() {
                Ok(replies) => Ok(replies.into_iter().map(answer).collect()),
                Err(error) => Err(failure!(
                    "the GPU failed; if it is out of memory, lower --batch or --kv-memory: {error}"
                )),
            })
        }
    }

    fn request<R: Runtime>(question: &Question) -> Request<'_, R> {
        let pass: &PassLogits<R> =
            (&*question.rows as &dyn Any).downcast_ref().expect("all rows are of one model");
        let change = |&(token, edit): &(Token, Edit)| match edit {
            Edit::Ban => (token, Change::Remove),
            Edit::Add(amount) => (token, Change::Add(amount)),
            Edit::Divide(divisor) => (token, Change::Divide(divisor)),
        };
        let best = |Narrowing { edits, count }: &Narrowing| (edits.iter().map(change).collect(), *count);
        Request { rows: &pass.rows, row: question.row, best: question.narrowing.as_ref().map(best) }
    }

    fn answer(reply: Reply) -> Answer {
        match reply {
            Reply::Row(values) => Answer::Whole(values),
            Reply::Best(mut best) => Answer::Narrowed(Shortlist { favourite: best.remove(0), best }),
        }
    }
}
