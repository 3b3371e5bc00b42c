//! A turn of a chat, in the forms that datasets and servers write it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>", into = "Map<String, Value>")]
pub struct Message {
    /// Such as `system`, `user` or `assistant`.
    pub role: String,
    /// What was said.
    pub content: String,
    /// Whatever else a chat template may read, such as `tool_calls`, or a `content` of `null`.
    pub others: Map<String, Value>,
}

impl Message {
    /// A message with no other fields.
    pub fn new(role: &str, content: &str) -> Self {
        Self { role: role.to_owned(), content: content.to_owned(), others: Map::new() }
    }
}

impl From<Message> for Map<String, Value> {
    fn from(Message { role, content, others }: Message) -> Self {
        let own = [("role".to_owned(), role.into()), ("content".to_owned(), content.into())];
        own.into_iter().chain(others).collect()
    }
}

impl TryFrom<Map<String, Value>> for Message {
    type Error = String;

    fn try_from(mut others: Map<String, Value>) -> Result<Self, String> {
        // ShareGPT has names of its own.
        let is_sharegpt = !others.contains_key("role");
        let [role, content] = if is_sharegpt { ["from", "value"] } else { ["role", "content"] };
        let role = match others.shift_remove(role).as_ref().and_then(Value::as_str) {
            Some("human") => "user",
            Some("gpt" | "chatgpt" | "bard" | "bing") if is_sharegpt => "assistant",
            Some(role) => role,
            None => return Err("a message has no `role`".to_owned()),
        }
        .to_owned();
        let content = match others.shift_remove(content) {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => {
                parts.iter().map(text_of_part).collect::<Result<Vec<_>, _>>()?.join("\n")
            }
            None | Some(Value::Null) if others.contains_key("tool_calls") => {
                others.insert("content".to_owned(), Value::Null);
                String::new()
            }
            _ => return Err(format!("a message of `{role}` has no text for its `{content}`")),
        };
        Ok(Self { role, content, others })
    }
}

fn text_of_part(part: &Value) -> Result<&str, String> {
    let text = part.as_str().or(part["text"].as_str());
    text.ok_or_else(|| {
        format!("a message has a part of the type {}, and only text can be read", part["type"])
    })
}

#[test]
fn each_form_gives_the_same_message_and_nothing_is_dropped() {
    use serde_json::json;
    let read = |json: Value| serde_json::from_value::<Message>(json).map_err(|error| error.to_string());
    let parts = json!([{"type": "text", "text": "Hi"}, {"type": "text", "text": "there"}]);
    for form in [json!({"from": "human", "value": "Hi\nthere"}), json!({"role": "user", "content": parts})] {
        assert_eq!(read(form), Ok(Message::new("user", "Hi\nthere")));
    }
    let call = json!({"role": "assistant", "content": null, "tool_calls": [{"id": "1"}]});
    assert_eq!(json!(read(call.clone()).unwrap()), call);
    assert!(read(json!({"role": "user", "content": [{"type": "image"}]})).unwrap_err().contains("\"image\""));
    assert!(read(json!({"role": "user", "contnet": "Hi"})).unwrap_err().contains("no text"));
}
