//! `[git.push]` on GitHub's API, where the token of a push could otherwise change any branch, or write
//! to anyone's repository. A request may read, and work on the named repositories' pull requests and issues.

use crate::Gateway;
use crate::call::Call;
use crate::denial::Denial;
use crate::graphql::{self, Document};
use crate::host_rules::{AMBIGUOUS, api_refusal as refusal};
use crate::post::Post;
use serde_json::{Value, json};

const JSON: &str = "application/json";
/// Each mutation, and the field of its input that says where it acts.
const MUTATIONS: [(&str, &str); 7] = [
    ("createPullRequest", "repositoryId"),
    ("createIssue", "repositoryId"),
    ("updatePullRequest", "pullRequestId"),
    ("requestReviews", "pullRequestId"),
    ("markPullRequestReadyForReview", "pullRequestId"),
    ("addLabelsToLabelable", "labelableId"),
    ("addComment", "subjectId"),
];
const ID_OF: &str = "query RepositoryInfo($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { id } }";
const REPOSITORY_OF: &str =
    "query($id: ID!) { node(id: $id) { ... on RepositoryNode { repository { nameWithOwner } } } }";

/// `call` does more than read, and has its secrets.
pub async fn judge(gateway: &Gateway, call: &mut Call) -> Result<(), Denial> {
    let (path, method) = (
        call.normal_path().ok_or(Denial::Unreadable(AMBIGUOUS))?,
        call.head.method.clone(),
    );
    let (rules, target) = (&gateway.hosts, call.destination.target.clone());
    call.line.path = path.clone().into();
    if path == "/graphql" && method == "POST" && call.line.query.is_none() {
        return judge_graphql(gateway, call).await;
    }
    rules.github_rest(&target, method.as_str(), &path)
}

async fn judge_graphql(gateway: &Gateway, call: &mut Call) -> Result<(), Denial> {
    let given: Value = serde_json::from_slice(call.read_body().await?).unwrap_or_default();
    let mut body = json!({ "query": given["query"], "variables": given["variables"] });
    if let Some(name) = given.get("operationName") {
        body["operationName"] = name.clone();
    }
    let unreadable =
        || refusal("a document other than queries, or one mutation with `input: $input`");
    if let Document::Mutation { field, variable } = body["query"]
        .as_str()
        .and_then(graphql::read)
        .ok_or_else(unreadable)?
    {
        let (_, key) = MUTATIONS
            .iter()
            .find(|it| it.0 == field)
            .ok_or_else(|| refusal(&format!("{field:.64}")))?;
        let id = &body["variables"][variable][key];
        if !id.is_string() || !is_own(gateway, call, key, id).await? {
            return Err(refusal(&format!("{field} elsewhere")));
        }
    }
    call.replace_body(JSON, body.to_string().into());
    Ok(())
}

/// An id does not show its repository, so GitHub is asked, with the request's own credentials.
async fn is_own(gateway: &Gateway, call: &Call, key: &str, id: &Value) -> Result<bool, Denial> {
    let own = Vec::from_iter(
        gateway
            .hosts
            .repositories(&call.destination.target)
            .cloned(),
    );
    let question = |query, variables: Value| {
        Post::like(
            call,
            JSON,
            json!({ "query": query, "variables": variables })
                .to_string()
                .into(),
        )
    };
    let ask = async |post: Post| {
        let answer: Value =
            serde_json::from_slice(&post.send(gateway).await?.1).unwrap_or_default();
        Ok::<_, Denial>(answer["data"].clone())
    };
    if key != "repositoryId" {
        let post = question(REPOSITORY_OF, json!({ "id": id }))?;
        let answer = ask(post).await?;
        let name = answer["node"]["repository"]["nameWithOwner"]
            .as_str()
            .unwrap_or_default();
        return Ok(own.iter().any(|it| it.has_path(name)));
    }
    let names = own.iter().filter_map(|it| it.path.split_once('/'));
    let posts = Vec::from_iter(
        names.map(|(owner, name)| question(ID_OF, json!({ "owner": owner, "name": name }))),
    );
    for post in posts {
        if ask(post?).await?["repository"]["id"] == *id {
            return Ok(true);
        }
    }
    Ok(false)
}
