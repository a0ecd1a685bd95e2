//! Toward a secret's hosts, only the run's own credentials pass.

use super::web::{Site, hello};
use super::*;
use harness::*;

const SECRET_FOR_HOST: &str = "secrets.API_KEY.hosts = 'HOST'\n";
const FOREIGN: [&str; 8] = [
    "-H 'Authorization: Bearer theirs' $URL",
    "-H x-api-key:theirs $URL",
    "-H x-api-key:theirs -H \"Authorization: Bearer $API_KEY\" $URL",
    "-H x-api-key:$API_KEY -H x-api-key:theirs $URL",
    "-u them:theirs $URL",
    "-b session=theirs $URL",
    "$URL?key=theirs",
    "\"$URL?a=1&access%5Ftoken=theirs\"",
];

#[test]
fn another_key_cookie_or_password_does_not_reach_the_host() {
    check(ACCOUNTS, |world| {
        let site = Site::https(world, hello);
        let run = toward(world, &site, SECRET_FOR_HOST);
        assert_eq!(statuses(run.clone(), &FOREIGN), ["403"; 8].join(" "));
        assert_eq!(site.heads(), [""; 0]);
        assert_eq!(
            statuses(run.clone(), &["$URL", "-H x-api-key:$API_KEY $URL"]),
            "200 200"
        );
        let output = run.sh("curl -s -H x-api-key:theirs $URL").output();
        assert!(
            output.stdout.contains("x-api-key")
                && output.stdout.contains("secrets.API_KEY.exclusive"),
            "{output}"
        );

        let open = format!("{SECRET_FOR_HOST}secrets.API_KEY.exclusive = false");
        assert_eq!(
            statuses(toward(world, &site, &open), &FOREIGN),
            ["200"; 8].join(" ")
        );
    });
}

#[test]
fn it_holds_without_tls_and_while_an_optional_secret_is_unset() {
    check(ACCOUNTS, |world| {
        let site = Site::http(hello);
        // It leaves the roots that a run needs.
        Site::https(world, hello);
        let run = toward(
            world,
            &site,
            "secrets.UNSET = { hosts = 'HOST', optional = true }",
        );
        let url = format!("http://{}", site.at("api.test"));
        let requests =
            ["", "-u them:theirs", "--proxytunnel -u them:theirs"].map(|it| format!("{it} {url}"));
        assert_eq!(
            statuses(run, &requests.each_ref().map(String::as_str)),
            "200 403 403"
        );
        assert_eq!(site.heads().len(), 1);
    });
}

#[test]
fn a_client_that_keeps_cookies_goes_on_working() {
    check(ACCOUNTS, |world| {
        let site = Site::https(world, |it| {
            it.reply("200 OK\r\nSet-Cookie: balancer=1", "hello\n")
        });
        let script = "curl -sS -b '' -H x-api-key:$API_KEY $URL $URL";
        toward(world, &site, SECRET_FOR_HOST)
            .sh(script)
            .output()
            .assert_stdout("hello\nhello");
        assert!(!site.heads().concat().contains("balancer"));
    });
}
