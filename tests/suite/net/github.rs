//! `[git.push]` on GitHub's API, against a mock of it. tests/real has `gh` itself.

use super::web::{Exchange, Site};
use super::*;
use harness::*;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// It answers the gateway's questions about ids, and keeps every other request.
fn api(world: &World) -> (Site, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let site = Site::https(world, move |exchange: &mut Exchange| {
        let body: Value = serde_json::from_slice(&exchange.body).unwrap_or_default();
        let (query, variables) = (
            body["query"].as_str().unwrap_or_default(),
            &body["variables"],
        );
        let data = if query.contains("RepositoryNode") {
            json!({ "node": { "repository": { "nameWithOwner": format!("{}/shop", variables["id"].as_str().unwrap()) } } })
        } else if query.contains("RepositoryInfo") {
            json!({ "repository": { "id": variables["owner"] } })
        } else {
            record.lock().unwrap().push(exchange.head.clone());
            Value::Null
        };
        exchange.reply("200 OK", json!({ "data": data }).to_string())
    });
    (site, seen)
}

fn graphql(query: &str, input: Value) -> String {
    format!(
        "-d '{}' $API/graphql",
        json!({ "query": query, "variables": { "input": input } })
    )
}

fn mutation(field: &str, input: Value) -> String {
    graphql(
        &format!("mutation($input: I!) {{ {field}(input: $input) {{ id }} }}"),
        input,
    )
}

#[test]
fn the_api_changes_no_branch_and_writes_to_no_other_repository() {
    check(ACCOUNTS, |world| {
        let (site, seen) = api(world);
        let (git, api) = (site.at("github.com"), site.at("api.github.com"));
        let open = format!("env.set.API = 'https://{api}'\nsecrets.API_KEY.hosts = '{api}'\n");
        let limited =
            format!("{open}git.push.'{git}/me/shop' = ['*', '!main']\ngit.push.'{api}' = []");
        let ask = |policy: &str, requests: &[String]| {
            let requests = Vec::from_iter(
                requests
                    .iter()
                    .map(|it| format!("-H \"Authorization: token $API_KEY\" {it}")),
            );
            statuses(
                toward(world, &site, policy),
                &Vec::from_iter(requests.iter().map(String::as_str)),
            )
        };
        let rest = |line: &&str| {
            line.split_once(' ')
                .map(|(method, path)| format!("-X {method} $API{path}"))
                .unwrap()
        };
        let mut refused = Vec::from_iter(
            [
                "PATCH /repos/me/shop/git/refs/heads/main",
                "PUT /repos/me/shop/contents/file",
                "PUT /repos/me/shop/pulls/1/merge",
                "POST /repos/me/shop/merges",
                "PATCH /repos/me/shop",
                "POST /repos/me/shop/keys",
                "POST /repos/me/shop/pulls/../git/refs",
                "POST /repos/them/shop/issues",
                "POST /repositories/1/issues",
                "POST /gists",
                "POST /user/repos",
            ]
            .iter()
            .map(rest),
        );
        refused.extend([
            mutation("createCommitOnBranch", json!({ "repositoryId": "me" })),
            mutation("mergePullRequest", json!({ "pullRequestId": "me" })),
            mutation("createIssue", json!({ "repositoryId": "them" })),
            mutation("addComment", json!({ "subjectId": "them" })),
            graphql(
                "mutation($input: I!) { createIssue: updateRef(input: $input) { id } }",
                json!({ "repositoryId": "me" }),
            ),
            graphql("query A { a } mutation B { updateRef { id } }", Value::Null),
        ]);
        assert_eq!(
            ask(&limited, &refused),
            vec!["403"; refused.len()].join(" ")
        );
        assert_eq!(*seen.lock().unwrap(), [""; 0]);

        let allowed = [
            rest(&"GET /repos/them/shop/issues"),
            rest(&"POST /repos/me/shop/pulls"),
            rest(&"POST /repos/ME/shop/issues/7/comments"),
            graphql("{ viewer { login } }", Value::Null),
            mutation("createPullRequest", json!({ "repositoryId": "me" })),
            mutation("addComment", json!({ "subjectId": "me" })),
        ];
        assert_eq!(ask(&limited, &allowed), ["200"; 6].join(" "));
        assert_eq!(
            seen.lock()
                .unwrap()
                .iter()
                .filter(|it| it.contains(SECRET))
                .count(),
            6
        );
        assert_eq!(ask(&open, &refused), vec!["200"; refused.len()].join(" "));
    });
}
