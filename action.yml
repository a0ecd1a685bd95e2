name: Stamp with sandbox-load
description: Check a sandbox policy, compare it with the last release's, then stamp, sign and verify executables.

inputs:
  policy:
    description: The policy file.
    default: sandbox.toml
  previous:
    description: The last release's stamped executable or policy file, or `none` for a first release.
    required: true
  files:
    description: The executables, one path or pattern a line, or `none` to only check and compare. `**` stands for any depth of directories.
    required: true
  self:
    description: Make each executable confine itself when it is started directly. For ELF files only.
    default: "false"
  loader:
    description: The path of the sandbox-load that they then carry. By default, the one beside sectool.
    default: ""
  signing-key:
    description: The text of an OpenSSH Ed25519 private key, from a secret.
    default: ""
  signers:
    description: An allowed_signers file. Each executable must end up signed by one of its keys.
    default: ""
  allow-wider:
    description: Go on even if the policy may allow more than the previous one.
    default: "false"
  deny-warnings:
    description: Fail if `sectool check` warns of a risky grant.
    default: "false"
  sectool:
    description: The path of a sectool to use. By default, cargo builds the one in this action's source.
    default: ""

outputs:
  wider:
    description: Whether the policy may allow more than the previous one, `true` or `false`. Empty if there is none.
    value: ${{ steps.stamp.outputs.wider }}

runs:
  using: composite
  steps:
    # A step of its own, so that no build script has the key in its environment.
    - if: inputs.sectool == ''
      shell: bash
      run: cd "$GITHUB_ACTION_PATH" && cargo build --release --locked --package sectool --target-dir target

    - if: inputs.sectool == '' && inputs.self == 'true' && inputs.loader == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        cargo static --locked --bin sandbox-load --target-dir target
        cp "target/$(rustc --print host-tuple)/release/sandbox-load" target/release

    # Inputs travel in the environment. Written into `run`, they would be read as shell.
    - id: stamp
      shell: bash
      env:
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_PREVIOUS: ${{ inputs.previous }}
        INPUT_FILES: ${{ inputs.files }}
        INPUT_SELF: ${{ inputs.self }}
        INPUT_LOADER: ${{ inputs.loader }}
        INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
        INPUT_SIGNERS: ${{ inputs.signers }}
        INPUT_ALLOW_WIDER: ${{ inputs.allow-wider }}
        INPUT_DENY_WARNINGS: ${{ inputs.deny-warnings }}
        INPUT_SECTOOL: ${{ inputs.sectool }}
      run: bash "$GITHUB_ACTION_PATH/packaging/action/stamp"
