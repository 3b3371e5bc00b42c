//! Compares the JSON in a reply with the answer, whatever its layout and the order of its keys.

use serde_json::Value;

/// With no answer, any valid JSON will do.
pub fn gives(reply: &str, answer: Option<&Value>) -> bool {
    let Some(given) = given(reply) else { return false };
    answer.is_none_or(|answer| expected(answer).iter().any(|wanted| is_same(&given, wanted)))
}

/// The values that are right. A list may be the answer itself, or hold alternatives written as JSON text.
pub fn expected(answer: &Value) -> Vec<Value> {
    let parse = |text: &Value| text.as_str()?.parse::<Value>().ok();
    match answer {
        Value::String(_) => Vec::from_iter(parse(answer)),
        Value::Array(items) => {
            let alternatives =
                items.iter().filter_map(parse).filter(|item| item.is_object() || item.is_array());
            alternatives.chain([answer.clone()]).collect()
        }
        other => vec![other.clone()],
    }
}

/// The whole reply, or else what opens at its first bracket, or at the first one in a code fence.
/// No later bracket is tried, as that would find a whole record in a broken list.
fn given(reply: &str) -> Option<Value> {
    let from_first_bracket = |text: &str| {
        let start = text.find(['{', '['])?;
        serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok()
    };
    let fenced = || from_first_bracket(reply.split("```").nth(1)?);
    reply.parse().ok().or_else(fenced).or_else(|| from_first_bracket(reply))
}

fn is_same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => ours == theirs,
    }
}

#[test]
fn layout_does_not_matter_but_every_record_does() {
    let answer = serde_json::json!([{"a": 1, "b": "x"}, {"a": 2}]);
    let whole = r#"[{"b": "x", "a": 1.0}, {"a": 2}]"#;
    for reply in
        [whole.to_owned(), format!("Sure: {whole} Done."), format!("See [1]:\n```json\n{whole}\n```")]
    {
        let forms = [answer.clone(), answer.to_string().into(), vec!["{}", &answer.to_string()].into()];
        assert!(forms.iter().all(|answer| gives(&reply, Some(answer))) && gives(&reply, None), "{reply}");
    }
    assert!(!gives(r#"[{"a": 1, "b": "x"}]"#, Some(&answer)));
    assert!(!gives(&whole[..whole.len() - 1], None) && !gives("No.", None));
}
