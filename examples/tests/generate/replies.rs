//! Prompts, sampling, stopping and output.

use std::fs;

use serde_json::json;

use crate::tiny::{BOS, EOS, Tiny, write_json};
use crate::{generate, report, stdout};

fn bytes(text: &str) -> Vec<u32> {
    text.bytes().map(u32::from).collect()
}

#[test]
fn a_raw_prompt_gets_the_tokenisers_special_tokens_and_is_not_truncated() {
    let run = report(&Tiny::llama().save(), "--raw --tokens 1", " naïve,\n日本語</s>");
    assert_eq!(run.prompt_ids, [vec![BOS], bytes(" naïve,\n日本語"), vec![EOS]].concat());
}

#[test]
fn the_chat_template_is_found_in_each_place() {
    let template = "{{ bos_token }}{% for m in messages %}\n  {% if tools is not iterable %}\n\
                    {{ m.role.upper() }}:{{ m['content'] | trim }}{{ eos_token }}{% endif %}{% endfor %}\n\
                    {% if add_generation_prompt %}>{% endif %}\n";
    let expected = [vec![BOS], bytes("USER:a <b> & c"), vec![EOS], bytes(">")].concat();
    let folder = Tiny::llama().save();
    let prompt_ids = |chat_template| {
        let settings =
            json!({ "bos_token": "<s>", "eos_token": { "content": "</s>" }, "chat_template": chat_template });
        write_json(&folder, "tokenizer_config.json", &settings);
        report(&folder, "--tokens 1", " a <b> & c ").prompt_ids
    };
    assert_eq!(prompt_ids(json!(template)), expected);
    let named = json!([{ "name": "tool_use", "template": "no" }, { "name": "default", "template": template }]);
    assert_eq!(prompt_ids(named), expected);
    fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
    assert_eq!(prompt_ids(json!("the file comes first")), expected);
}

#[test]
fn a_reply_ends_with_an_end_id_unless_that_is_ignored() {
    const FLAGS: &str = "--raw --tokens 12 --temperature 5";
    let all = report(&Tiny::llama().save(), FLAGS, "Hi").ids;
    let until = |id: u32| &all[..=all.iter().position(|&other| other == id).unwrap()];

    let folder = Tiny::llama().with(json!({ "eos_token_id": all[3] })).save();
    assert_eq!(report(&folder, FLAGS, "Hi").ids, until(all[3]));
    write_json(&folder, "generation_config.json", &json!({ "eos_token_id": [999, all[7]] }));
    assert_eq!(report(&folder, FLAGS, "Hi").ids, until(all[7]));
    assert_eq!(report(&folder, &format!("{FLAGS} --ignore-eos"), "Hi").ids, all);
}

#[test]
fn sampling_follows_its_settings() {
    let folder = Tiny::llama().save();
    let ids = |flags: &str| report(&folder, &format!("--raw --tokens 16 {flags}"), "Hi").ids;
    let (default, greedy) = (ids(""), ids("--greedy"));
    assert_ne!(default, greedy);
    assert_ne!(default, ids("--seed 1"));
    assert_eq!(default, ids("--seed 0 --warm-up"));
    for flags in ["--temperature 0", "--top-k 1", "--top-p 0.0001"] {
        assert_eq!(ids(flags), greedy, "{flags}");
    }
}

#[test]
fn streamed_text_has_whole_characters() {
    // Random bytes: some form characters of several tokens, and many form none.
    const FLAGS: &str = "--raw --tokens 300 --temperature 100 --top-k 0 --top-p 1";
    let folder = Tiny::llama().save();
    let run = report(&folder, FLAGS, "Hi");
    let generated: Vec<u8> = run.ids.iter().filter_map(|&id| id.try_into().ok()).collect();
    assert_eq!(run.text, String::from_utf8_lossy(&generated));
    assert!(run.text.chars().any(|c| !c.is_ascii() && c != char::REPLACEMENT_CHARACTER));
    let complete = run.text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    assert_eq!(stdout(&mut generate(&folder, FLAGS, "Hi")), format!("{complete}\n"));
}

#[test]
fn few_tokens_give_a_full_report() {
    let folder = Tiny::llama().save();
    for tokens in 0..3 {
        let run = report(&folder, &format!("--raw --warm-up --tokens {tokens}"), "Hi");
        assert_eq!((run.ids.len(), run.decode_tokens_per_s != 0.0), (tokens, tokens > 1));
        assert!(run.prefill_tokens_per_s.is_normal());
    }
}

#[test]
fn generation_stops_where_the_context_ends() {
    let folder = Tiny::new("llama", json!({ "max_position_embeddings": 10 })).save();
    let flags = format!("--raw --warm-up --tokens {}", usize::MAX);
    assert_eq!(report(&folder, &flags, "Hi").ids.len(), 7);
    assert_eq!(report(&folder, &flags, "12345678").ids.len(), 1);
    let messages = generate(&folder, &flags, "Hi").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&messages).contains("context of 10 tokens is full"));
}

#[test]
fn a_closed_output_ends_the_program_quietly() {
    let folder = Tiny::llama().save();
    for flags in ["--raw", "--raw --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = generate(&folder, flags, "Hi").stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(0), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
