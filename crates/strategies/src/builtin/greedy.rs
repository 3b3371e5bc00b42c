//! Greedy decoding: always the likeliest token.

use unloop_core::Draw;

use crate::prelude::*;

/// Takes the likeliest token instead of drawing one. Ties go to the lower id.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Greedy {}

impl Strategy for Greedy {
    type State = ();

    fn role(&self) -> Role<'_> {
        Role::Draws(Draw::Best)
    }
}

impl Settings for Greedy {}

register!(greedy: Greedy, example "greedy");

#[test]
fn a_tie_goes_to_the_lower_id() {
    assert_eq!(crate::testing::kept("greedy", &[0.2, 0.4, 0.4]), [1]);
}
