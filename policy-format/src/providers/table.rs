//! The variables with which a user picks a model provider, or opts out of telemetry.
//!
//! Each list of names is one string, separated by spaces.

/// An agent that has a preset.
#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
    Copilot,
    Opencode,
    Aider,
}
use Agent::*;

/// A stamp does not record its presets, so each is recognised by a variable that it alone names.
pub const AGENTS: [(Agent, &str); 6] = [
    (ClaudeCode, "CLAUDE_CODE_TMPDIR"),
    (Codex, "CODEX_HOME"),
    (Gemini, "GEMINI_SANDBOX"),
    (Copilot, "COPILOT_AUTO_UPDATE"),
    (Opencode, "OPENCODE_DISABLE_AUTOUPDATE"),
    (Aider, "AIDER_CHECK_UPDATE"),
];

/// The service that a program uses when no variable selects another.
#[derive(Clone, Copy)]
pub struct Vendor {
    pub host: &'static str,
    pub key: &'static str,
}

const fn vendor(host: &'static str, key: &'static str) -> Option<Vendor> {
    Some(Vendor { host, key })
}

const ANTHROPIC: Option<Vendor> = vendor("api.anthropic.com", "ANTHROPIC_API_KEY");
const OPENAI: Option<Vendor> = vendor("api.openai.com", "OPENAI_API_KEY");
const GOOGLE: Option<Vendor> = vendor("generativelanguage.googleapis.com", "GEMINI_API_KEY");
const OPENROUTER: Option<Vendor> = vendor("openrouter.ai", "OPENROUTER_API_KEY");
const COPILOT: Option<Vendor> = vendor("api.githubcopilot.com", "COPILOT_GITHUB_TOKEN");

/// One way to select a provider. Setting any of `urls` or `switches` selects it.
pub struct Provider {
    /// The agents that read these variables. Empty means any program that uses the vendor's SDK.
    pub agents: &'static [Agent],
    pub vendor: Option<Vendor>,
    /// Variables that hold the provider's URL.
    pub urls: &'static str,
    pub switches: &'static str,
    /// The provider's hosts, unless one of `urls` is set. `{}` stands for the value of the first
    /// of `regions` that is set, or else for `default_region`.
    pub hosts: &'static str,
    pub regions: &'static str,
    pub default_region: &'static str,
    /// More variables that the provider needs, which hold no credential. `*` is a wildcard.
    pub settings: &'static str,
    /// Credentials that travel in requests, and so can be secrets.
    pub keys: &'static str,
    /// Credentials that cannot be secrets. Only the user may decide to pass them on.
    pub other_credentials: &'static str,
}

const NONE: Provider = Provider {
    agents: &[],
    vendor: None,
    urls: "",
    switches: "",
    hosts: "",
    regions: "",
    default_region: "",
    settings: "",
    keys: "",
    other_credentials: "",
};
const CLAUDE_CODE: Provider = Provider {
    agents: &[ClaudeCode],
    vendor: ANTHROPIC,
    ..NONE
};
const AWS: Provider = Provider {
    hosts: "bedrock-runtime.{}.amazonaws.com",
    regions: "AWS_REGION AWS_DEFAULT_REGION",
    default_region: "us-east-1",
    keys: "AWS_BEARER_TOKEN_BEDROCK",
    other_credentials: "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_PROFILE",
    ..CLAUDE_CODE
};
const VERTEX: Provider = Provider {
    hosts: "{}-aiplatform.googleapis.com",
    default_region: "global",
    other_credentials: "GOOGLE_APPLICATION_CREDENTIALS",
    ..NONE
};

/// A provider that aider reaches through LiteLLM.
const fn litellm(urls: &'static str, keys: &'static str, vendor: Option<Vendor>) -> Provider {
    Provider {
        agents: &[Aider],
        vendor,
        urls,
        keys,
        ..NONE
    }
}

pub const PROVIDERS: &[Provider] = &[
    // The vendors' SDKs.
    Provider {
        vendor: ANTHROPIC,
        urls: "ANTHROPIC_BASE_URL",
        keys: "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN",
        other_credentials: "ANTHROPIC_CUSTOM_HEADERS",
        ..NONE
    },
    Provider {
        vendor: OPENAI,
        urls: "OPENAI_BASE_URL",
        keys: "OPENAI_API_KEY",
        ..NONE
    },
    // Claude Code.
    Provider {
        urls: "ANTHROPIC_BASE_URL",
        settings: "CLAUDE_CODE_USE_GATEWAY",
        keys: "ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN",
        ..CLAUDE_CODE
    },
    Provider {
        urls: "ANTHROPIC_BEDROCK_BASE_URL",
        switches: "CLAUDE_CODE_USE_BEDROCK",
        hosts: "bedrock-runtime.{}.amazonaws.com bedrock.{}.amazonaws.com",
        settings: "CLAUDE_CODE_SKIP_BEDROCK_AUTH ANTHROPIC_BEDROCK_REGION_PREFIX \
            ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION AWS_ENDPOINT_URL_BEDROCK_RUNTIME \
            AWS_USE_FIPS_ENDPOINT",
        ..AWS
    },
    Provider {
        urls: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        switches: "CLAUDE_CODE_USE_MANTLE",
        hosts: "bedrock-mantle.{}.api.aws",
        settings: "CLAUDE_CODE_SKIP_MANTLE_AUTH",
        ..AWS
    },
    Provider {
        urls: "ANTHROPIC_AWS_BASE_URL",
        switches: "CLAUDE_CODE_USE_ANTHROPIC_AWS",
        hosts: "aws-external-anthropic.{}.api.aws",
        settings: "ANTHROPIC_AWS_WORKSPACE_ID CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH",
        keys: "ANTHROPIC_AWS_API_KEY",
        ..AWS
    },
    Provider {
        agents: &[ClaudeCode],
        vendor: ANTHROPIC,
        urls: "ANTHROPIC_VERTEX_BASE_URL",
        switches: "CLAUDE_CODE_USE_VERTEX",
        regions: "CLOUD_ML_REGION",
        default_region: "us-east5",
        settings: "ANTHROPIC_VERTEX_PROJECT_ID VERTEX_REGION_CLAUDE_* CLAUDE_CODE_SKIP_VERTEX_AUTH",
        ..VERTEX
    },
    Provider {
        agents: &[ClaudeCode],
        vendor: ANTHROPIC,
        urls: "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
        switches: "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        hosts: "claude.googleapis.com",
        settings: "ANTHROPIC_GOOGLE_CLOUD_PROJECT ANTHROPIC_GOOGLE_CLOUD_LOCATION \
            ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH",
        ..VERTEX
    },
    Provider {
        urls: "ANTHROPIC_FOUNDRY_BASE_URL",
        switches: "CLAUDE_CODE_USE_FOUNDRY",
        hosts: "{}.services.ai.azure.com",
        regions: "ANTHROPIC_FOUNDRY_RESOURCE",
        settings: "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
        keys: "ANTHROPIC_FOUNDRY_API_KEY ANTHROPIC_FOUNDRY_AUTH_TOKEN",
        ..CLAUDE_CODE
    },
    Provider {
        switches: "CLAUDE_CODE_USE_GATEWAY ANTHROPIC_UNIX_SOCKET ANTHROPIC_PROFILE",
        ..CLAUDE_CODE
    },
    // Codex.
    Provider {
        agents: &[Codex],
        vendor: OPENAI,
        urls: "OPENAI_BASE_URL",
        keys: "OPENAI_API_KEY CODEX_API_KEY",
        ..NONE
    },
    Provider {
        agents: &[Codex],
        urls: "CODEX_OSS_BASE_URL",
        switches: "CODEX_OSS_PORT",
        hosts: "127.0.0.1:{}",
        regions: "CODEX_OSS_PORT",
        ..NONE
    },
    // Gemini CLI.
    Provider {
        agents: &[Gemini],
        vendor: GOOGLE,
        urls: "GOOGLE_GEMINI_BASE_URL",
        settings: "GEMINI_API_KEY_AUTH_MECHANISM GOOGLE_GENAI_API_VERSION",
        keys: "GEMINI_API_KEY GOOGLE_API_KEY",
        other_credentials: "GEMINI_CLI_CUSTOM_HEADERS",
        ..NONE
    },
    Provider {
        agents: &[Gemini],
        vendor: GOOGLE,
        urls: "GOOGLE_VERTEX_BASE_URL",
        switches: "GOOGLE_GENAI_USE_VERTEXAI",
        // With an API key it uses the second, whatever the region.
        hosts: "{}-aiplatform.googleapis.com aiplatform.googleapis.com",
        regions: "GOOGLE_CLOUD_LOCATION",
        settings: "GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_PROJECT_ID GOOGLE_GENAI_API_VERSION",
        keys: "GOOGLE_API_KEY",
        ..VERTEX
    },
    Provider {
        agents: &[Gemini],
        urls: "CODE_ASSIST_ENDPOINT",
        switches: "GOOGLE_GENAI_USE_GCA",
        hosts: "cloudcode-pa.googleapis.com",
        settings: "CODE_ASSIST_API_VERSION",
        keys: "GOOGLE_CLOUD_ACCESS_TOKEN",
        ..NONE
    },
    // Copilot CLI.
    Provider {
        agents: &[Copilot],
        vendor: COPILOT,
        urls: "COPILOT_PROVIDER_BASE_URL",
        settings: "COPILOT_PROVIDER_TYPE COPILOT_PROVIDER_WIRE_* COPILOT_PROVIDER_TRANSPORT \
            COPILOT_PROVIDER_AZURE_API_VERSION COPILOT_PROVIDER_MODEL_ID COPILOT_PROVIDER_MAX_*",
        keys: "COPILOT_PROVIDER_API_KEY COPILOT_PROVIDER_BEARER_TOKEN",
        other_credentials: "COPILOT_PROVIDER_HEADERS COPILOT_PROVIDER_API_KEY_COMMAND",
        ..NONE
    },
    Provider {
        agents: &[Copilot],
        vendor: COPILOT,
        switches: "COPILOT_GH_HOST GH_HOST",
        hosts: "{} api.{} copilot-api.{}",
        regions: "COPILOT_GH_HOST GH_HOST",
        keys: "COPILOT_GITHUB_TOKEN",
        ..NONE
    },
    // opencode.
    Provider {
        agents: &[Opencode],
        switches: "OPENCODE_CONFIG OPENCODE_CONFIG_DIR OPENCODE_CONFIG_CONTENT",
        ..NONE
    },
    Provider {
        agents: &[Opencode],
        switches: "AZURE_RESOURCE_NAME",
        hosts: "{}.openai.azure.com {}.services.ai.azure.com",
        regions: "AZURE_RESOURCE_NAME",
        keys: "AZURE_API_KEY",
        ..NONE
    },
    Provider {
        agents: &[Opencode],
        switches: "GOOGLE_VERTEX_PROJECT",
        regions: "GOOGLE_VERTEX_LOCATION",
        ..VERTEX
    },
    Provider {
        agents: &[Opencode, Aider],
        vendor: None,
        switches: "AWS_BEARER_TOKEN_BEDROCK",
        regions: "AWS_REGION_NAME AWS_REGION AWS_DEFAULT_REGION",
        ..AWS
    },
    // aider.
    Provider {
        agents: &[Aider],
        vendor: None,
        urls: "AWS_BEDROCK_RUNTIME_ENDPOINT",
        regions: "AWS_REGION_NAME AWS_REGION AWS_DEFAULT_REGION",
        ..AWS
    },
    Provider {
        agents: &[Aider],
        urls: "VERTEXAI_API_BASE VERTEX_API_BASE",
        switches: "VERTEXAI_PROJECT",
        regions: "VERTEXAI_LOCATION",
        default_region: "us-central1",
        ..VERTEX
    },
    Provider {
        agents: &[Aider],
        switches: "AIDER_SET_ENV AIDER_ENV_FILE",
        ..NONE
    },
    Provider {
        settings: "OPENAI_API_TYPE OPENAI_API_VERSION",
        ..litellm(
            "OPENAI_API_BASE AIDER_OPENAI_API_BASE",
            "OPENAI_API_KEY AIDER_OPENAI_API_KEY",
            OPENAI,
        )
    },
    Provider {
        settings: "AZURE_API_VERSION",
        ..litellm("AZURE_API_BASE", "AZURE_API_KEY", None)
    },
    litellm("ANTHROPIC_API_BASE", "ANTHROPIC_API_KEY", ANTHROPIC),
    litellm("GEMINI_API_BASE", "GEMINI_API_KEY", GOOGLE),
    litellm("OPENROUTER_API_BASE", "OPENROUTER_API_KEY", OPENROUTER),
    litellm("AZURE_AI_API_BASE", "AZURE_AI_API_KEY", None),
    litellm("COHERE_API_BASE", "COHERE_API_KEY", None),
    litellm("DATABRICKS_API_BASE", "DATABRICKS_API_KEY", None),
    litellm("DEEPSEEK_API_BASE", "DEEPSEEK_API_KEY", None),
    litellm("GROQ_API_BASE", "GROQ_API_KEY", None),
    litellm("HOSTED_VLLM_API_BASE", "HOSTED_VLLM_API_KEY", None),
    litellm("LITELLM_PROXY_API_BASE", "LITELLM_PROXY_API_KEY", None),
    litellm("LM_STUDIO_API_BASE", "LM_STUDIO_API_KEY", None),
    litellm("MISTRAL_API_BASE", "MISTRAL_API_KEY", None),
    litellm("OLLAMA_API_BASE", "OLLAMA_API_KEY", None),
    litellm("OPENAI_LIKE_API_BASE", "OPENAI_LIKE_API_KEY", None),
    litellm("XAI_API_BASE", "XAI_API_KEY", None),
];

/// Values with which a variable selects nothing. The last is the default of `GH_HOST`.
pub const OFF: [&str; 6] = ["", "0", "false", "no", "off", "github.com"];

/// Regions whose host does not follow the pattern: what the pattern gives, and the real host.
pub const IRREGULAR_HOSTS: [(&str, &str); 3] = [
    (
        "global-aiplatform.googleapis.com",
        "aiplatform.googleapis.com",
    ),
    (
        "us-aiplatform.googleapis.com",
        "aiplatform.us.rep.googleapis.com",
    ),
    (
        "eu-aiplatform.googleapis.com",
        "aiplatform.eu.rep.googleapis.com",
    ),
];

/// Variables that turn telemetry or other optional traffic off. Every program gets them.
pub const OPT_OUTS: &[&str] = &[
    "DO_NOT_TRACK",
    "OTEL_SDK_DISABLED",
    // The agents'.
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_BUG_COMMAND",
    "DISABLE_FEEDBACK_COMMAND",
    "DISABLE_GROWTHBOOK",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_FEEDBACK_SURVEY",
    "GEMINI_TELEMETRY_ENABLED",
    "GEMINI_TELEMETRY_LOG_PROMPTS",
    "COPILOT_OFFLINE",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "AIDER_ANALYTICS",
    "AIDER_ANALYTICS_DISABLE",
    // Those of tools that agents run.
    "GH_TELEMETRY",
    "DOTNET_CLI_TELEMETRY_OPTOUT",
    "HF_HUB_DISABLE_TELEMETRY",
    "HOMEBREW_NO_ANALYTICS",
    "NEXT_TELEMETRY_DISABLED",
];
