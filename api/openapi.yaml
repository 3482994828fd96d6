openapi: 3.1.0
info:
  title: Towline gateway
  version: "1"
  license: {name: MIT, identifier: MIT}
  description: |
    Sandboxes over HTTP. A sandbox and a session are one thing with one id. It is
    `hosted` by the gateway, or `attached`: a remote daemon reached by its pairing.

    A `user` reaches only their own sessions, a `viewer` only reads those, and an
    `admin` reaches all. Another user's id is `not_found`. docs/gateway.md is the manual.

    A route that passes over an unknown field names it in the header `Towline-Ignored`.
    With the header `Prefer: handling=strict` it answers `bad_request` instead.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
paths:
  /health:
    get:
      operationId: health
      security: []
      responses:
        "200":
          description: The gateway is up.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status: {const: ok}
                  version: {type: string}
  /ready:
    get:
      operationId: ready
      description: Fails with `unavailable` while a replica drains, or cannot reach Postgres or S3.
      security: []
      responses:
        "200": {description: The gateway takes requests.}
        default: {$ref: "#/components/responses/Error"}
  /routable:
    get:
      operationId: routable
      description: |
        For a load balancer. It is `/ready`, except that it succeeds in an outage for which the other replicas are no
        readier, so that callers still get an answer.
      security: []
      responses:
        "200": {description: Requests should come here.}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: openapi
      security: []
      responses:
        "200": {description: This document.}
  /metrics:
    get:
      operationId: metrics
      description: Prometheus metrics. Open to all on a loopback address, and otherwise to admins; see `--metrics`.
      security: [{}, {adminKey: []}, {token: []}]
      responses:
        "200": {description: The metrics as text.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/auth/token:
    post:
      operationId: issueToken
      security: [{adminKey: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [user_id]
              properties:
                user_id: {type: string, maxLength: 256}
                role: {enum: [user, viewer, admin], default: user}
                expires_in: {type: integer, description: Seconds. The default and the most is the gateway's `--token-life`.}
      responses:
        "200":
          description: A signed JWT.
          content:
            application/json:
              schema:
                type: object
                properties:
                  access_token: {type: string}
                  token_type: {const: Bearer}
                  expires_in: {type: integer}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/pairings:
    post:
      operationId: mintPairing
      description: |
        Mints a pairing for `towline up --pair`. Once that runs, acquire attaches it. The gateway keeps
        nothing, so each call gives a new one. A user may name only a server of `--allow-realtime`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [key]
              properties:
                url: {type: string, description: "A Supabase project's or a relay's. The default is `--allow-realtime`, if there is just one."}
                key: {type: string, description: Its public key.}
                label: {type: string, maxLength: 128, description: "Names your server to the owner, in up to 128 bytes."}
      responses:
        "200":
          description: The pairing. Keep it as you would a password.
          content:
            application/json:
              schema:
                type: object
                properties:
                  pairing: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandbox/acquire:
    post:
      operationId: acquire
      description: Starts a sandbox, from the warm pool if it can, or attaches a daemon.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody: {$ref: "#/components/requestBodies/Acquire"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandbox/release:
    post:
      operationId: release
      description: Destroys a hosted sandbox with its files. An attached one is only forgotten.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sandbox_id]
              properties:
                sandbox_id: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sandbox/stats:
    get:
      operationId: stats
      responses:
        "200":
          description: Counts of the sessions that the caller may see, and of the warm pool.
          content:
            application/json:
              schema:
                type: object
                properties:
                  total: {type: integer}
                  running: {type: integer}
                  idle: {type: integer}
                  paused: {type: integer}
                  warm: {type: integer, description: Sandboxes ready in the pool.}
                  pool_min_size: {type: integer}
                  pool_max_size: {type: integer}
                  max_sandboxes: {type: integer}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions:
    get:
      operationId: listSessions
      responses:
        "200":
          description: The sessions that the caller may see, the oldest first.
          content:
            application/json:
              schema:
                type: object
                properties:
                  sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSession
      description: The same as `sandbox/acquire`.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody: {$ref: "#/components/requestBodies/Acquire"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/import:
    post:
      operationId: importSession
      description: Makes a new hosted session, the caller's own, from an exported archive.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: getSession
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSession
      description: The same as `sandbox/release`.
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}/pause:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      operationId: pauseSession
      description: Stops the processes and keeps the files. Requests get `conflict` until it is resumed.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}/resume:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      operationId: resumeSession
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}/export:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: exportSession
      description: A hosted session's rules, workspace and home. It holds the files that the rules hide, so a viewer may not have it.
      responses:
        "200":
          description: A gzipped tar archive.
          content:
            application/gzip: {}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}/call:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      operationId: call
      description: |
        Passes one request of docs/protocol.md to the daemon. `id` is optional, and with
        `scope` counts within the user. A request with effects and an id runs on if its
        caller hangs up; `cancel` stops it. A viewer may send only requests that read,
        and nobody may send `unpair`.

        The gateway itself answers `tools.list`, `tools.call` and `tools.instructions`, which offer the tools
        for a model. What a tool sends is checked as the caller's own request.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [type]
              properties:
                type: {type: string, examples: [fs.read, browser.navigate, tools.list, tools.call, tools.instructions]}
                id: {type: string}
                scope: {type: string}
                groups: {type: string, examples: ["core,browser"], description: "For `tools.list`. By default, those that work in the sandbox."}
                features: {type: array, items: {type: string}, description: "For `tools.list`: those of a `hello`, so that the daemon is not asked."}
                form: {enum: [strict, gemini], description: "For `tools.list`: the form of the schemas."}
                name: {type: string, description: "For `tools.call`: the tool."}
                input: {type: object, description: "For `tools.call`: its arguments."}
                budget: {type: integer, default: 32000, maximum: 4194304, description: "For `tools.call`: the most bytes of text."}
      responses:
        "200":
          description: The daemon's result, whether `ok` is true or false.
          content:
            application/json:
              schema:
                type: object
                required: [type, id, ok]
                properties:
                  type: {const: result}
                  id: {type: string}
                  ok: {type: boolean}
                  tools:
                    type: array
                    description: From `tools.list`.
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        description: {type: string}
                        schema: {type: [object, "null"]}
                        read_only: {type: boolean}
                  text: {type: string, description: "From `tools.call` and `tools.instructions`: the text for the model."}
                  is_error: {type: boolean, description: "From `tools.call`: the tool failed, and `text` says why."}
                  media_type: {type: string, description: "From `tools.call`: `content` is a picture of this type."}
                  content: {type: string}
                  encoding: {const: base64}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/execute:
    post:
      operationId: execute
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sandbox_id]
              oneOf: [{required: [command]}, {required: [code, language]}]
              properties:
                sandbox_id: {type: string}
                command: {type: string, description: A script for bash.}
                code: {type: string}
                language: {enum: [python, node, go, bash]}
                timeout: {type: number, default: 120, description: Seconds.}
                cwd: {type: string}
                env: {type: object, additionalProperties: {type: string}}
                stdin: {type: string}
                stream: {type: boolean, description: "Sends output as it comes, as does `Accept: text/event-stream`."}
      responses:
        "200":
          description: |
            The command ended or timed out. A stream is one Event a line, or one
            a server-sent event if those are accepted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Execution"}
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/Event"}
            text/event-stream:
              schema: {$ref: "#/components/schemas/Event"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/files:
    parameters:
      - {name: sandbox_id, in: query, required: true, schema: {type: string}}
      - {name: path, in: query, schema: {type: string, default: /workspace}, description: "Under /workspace, or relative to it."}
    get:
      operationId: readFile
      parameters:
        - {name: depth, in: query, schema: {type: integer, default: 1}, description: The levels of a directory to list.}
        - {name: Range, in: header, schema: {type: string}}
      responses:
        "200":
          description: A file's bytes, or as JSON a directory's entries.
          content:
            application/octet-stream: {}
            application/json:
              schema:
                type: object
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  truncated: {type: boolean}
        "206": {description: The range that was asked for.}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      description: Creates or replaces a file, whole or not at all, and makes its parents.
      parameters:
        - {name: mode, in: query, schema: {type: string, examples: ["755"]}}
        - {name: if_match, in: query, schema: {type: string}, description: The SHA-256 that the file must have.}
        - {$ref: "#/components/parameters/IdempotencyKey"}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "200": {$ref: "#/components/responses/Effects"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteFile
      parameters:
        - {name: recursive, in: query, schema: {type: boolean}}
        - {$ref: "#/components/parameters/IdempotencyKey"}
      responses:
        "200": {$ref: "#/components/responses/Effects"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/codebases:
    get:
      operationId: listCodebases
      responses:
        "200":
          description: The codebases that the caller may see, the oldest first.
          content:
            application/json:
              schema:
                type: object
                properties:
                  codebases: {type: array, items: {$ref: "#/components/schemas/Codebase"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createCodebase
      description: Stores a folder, sent as a tar or tar.gz archive. Each sandbox on it gets a copy.
      parameters:
        - {name: name, in: query, schema: {type: string, maxLength: 256}}
        - {$ref: "#/components/parameters/IdempotencyKey"}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "200": {$ref: "#/components/responses/Codebase"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/codebases/{id}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: getCodebase
      responses:
        "200": {$ref: "#/components/responses/Codebase"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteCodebase
      description: Sandboxes that were started on it keep their copies.
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}/snapshots:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      operationId: takeSnapshot
      description: Keeps a hosted session's workspace, home and rules. The snapshot is that session's user's, and outlives it.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {type: string, maxLength: 256}
      responses:
        "200": {$ref: "#/components/responses/Snapshot"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listSessionSnapshots
      description: Those taken of this session, which may have been released.
      responses:
        "200": {$ref: "#/components/responses/Snapshots"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{id}/restore:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      operationId: restoreSnapshot
      description: Stops the session's processes, and replaces its files. It keeps its id and rules, and is then idle unless it was paused.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [snapshot_id]
              properties:
                snapshot_id: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/snapshots:
    get:
      operationId: listSnapshots
      responses:
        "200": {$ref: "#/components/responses/Snapshots"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/snapshots/{id}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: getSnapshot
      responses:
        "200": {$ref: "#/components/responses/Snapshot"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSnapshot
      description: Sandboxes that were started from it keep their copies.
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, bearerFormat: JWT}
    adminKey: {type: http, scheme: bearer, description: The value of TOWLINE_ADMIN_KEY.}
  parameters:
    ID: {name: id, in: path, required: true, schema: {type: string}}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      schema: {type: string, maxLength: 256}
      description: A repeat by the same user gets the first result and runs nothing. Another request under the same key is a `conflict`.
  requestBodies:
    Bytes:
      required: true
      content:
        application/octet-stream: {}
    Acquire:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              name: {type: string, maxLength: 256}
              user_id: {type: string, description: Whose session it is. Only an admin may name someone else.}
              preset: {enum: [develop, agent-safe, read-only, full-access]}
              rules: {type: array, maxItems: 1000, items: {type: string, examples: ["none:/secrets/**"]}}
              codebase_id: {type: string}
              codebase: {type: string, description: Another name for `codebase_id`.}
              snapshot_id: {type: string, description: "Starts from this snapshot, whose preset and rules are the defaults."}
              pairing: {type: string, description: "Attaches this daemon, whose owner sets its folder and rules."}
  responses:
    Session:
      description: The session.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Session"}
    Codebase:
      description: The codebase.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Codebase"}
    Snapshot:
      description: The snapshot.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Snapshot"}
    Snapshots:
      description: The snapshots that the caller may see, the oldest first.
      content:
        application/json:
          schema:
            type: object
            properties:
              snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
    Effects:
      description: What became of the change.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Effects"}
    Done:
      description: It is gone.
      content:
        application/json:
          schema:
            type: object
            properties:
              ok: {const: true}
    Error:
      description: |
        400 bad_request, unknown_type, is_a_directory, not_a_directory;
        401 permission_denied, for a missing, expired or forged token;
        403 permission_denied, denied; 404 not_found; 408 timeout, for a body that stalls;
        409 conflict, exists, not_empty, no_match, ambiguous, canceled, interrupted;
        413 too_large; 429 busy, with Retry-After; 500 internal; 503 unavailable, in a cluster with Retry-After;
        504 timeout; 507 no_space.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Error:
      type: object
      required: [ok, error, message]
      properties:
        ok: {const: false}
        error: {type: string, description: A code of docs/protocol.md.}
        message: {type: string}
    Session:
      type: object
      properties:
        id: {type: string}
        sandbox_id: {type: string, description: The same as `id`.}
        user_id: {type: string}
        name: {type: string}
        kind: {enum: [hosted, attached]}
        state:
          enum: [running, idle, paused]
          description: An idle session has no processes, and the next request wakes it.
        preset: {type: string}
        rules: {type: array, items: {type: string}}
        codebase_id: {type: string}
        snapshot_id: {type: string, description: The snapshot that it started from.}
        warm: {type: boolean, description: It came from the warm pool.}
        created_at: {type: string, format: date-time}
        last_used_at: {type: string, format: date-time}
        restored_from:
          type: string
          format: date-time
          description: Set once a cluster has lost the session's volume. Its files then went back to this moment.
        rollbacks:
          type: array
          items: {type: string, format: date-time}
          description: |
            The last 16 values of `restored_from`, the latest first. Answers from the sandbox carry them too, in the
            header `Towline-Restored-From`.
    Codebase:
      type: object
      properties:
        id: {type: string}
        codebase_id: {type: string, description: The same as `id`.}
        user_id: {type: string}
        name: {type: string}
        files: {type: integer}
        created_at: {type: string, format: date-time}
    Snapshot:
      type: object
      properties:
        id: {type: string}
        snapshot_id: {type: string, description: The same as `id`.}
        sandbox_id: {type: string, description: The session that it was taken of.}
        user_id: {type: string}
        name: {type: string}
        preset: {type: string}
        rules: {type: array, items: {type: string}}
        created_at: {type: string, format: date-time}
    Entry:
      type: object
      properties:
        name: {type: string}
        type: {enum: [file, dir, symlink, other]}
        size: {type: integer}
        mode: {type: integer}
        mtime: {type: string, format: date-time}
        access: {enum: [view, read, write]}
        target: {type: string}
    Effects:
      type: object
      properties:
        ok: {type: boolean}
        changes: {enum: [committed, pending, set_aside, kept]}
        commit: {type: string}
        changed: {type: array, items: {type: string}}
        changed_count: {type: integer}
        held: {type: array, items: {type: string}}
        conflicts: {type: array, items: {type: string}}
        notice: {type: string}
    Output:
      type: object
      properties:
        stdout: {type: string}
        stderr: {type: string}
        stdout_encoding: {const: base64, description: Present when the bytes are not UTF-8.}
        stderr_encoding: {const: base64}
    Execution:
      allOf:
        - {$ref: "#/components/schemas/Output"}
        - {$ref: "#/components/schemas/Effects"}
        - type: object
          required: [ok, stdout, stderr, exit_code, timed_out]
          properties:
            type: {const: result}
            exit_code: {type: integer, description: It is -1 if the command did not run to its end.}
            timed_out: {type: boolean, description: "`ok` is then false, `error` is `timeout`, and the output so far is given."}
            error: {type: string}
            message: {type: string}
            truncated: {type: boolean, description: Only the head and tail of more than 1 MiB are given. A stream has it all.}
            signal: {type: string}
            exceeded: {enum: [memory, pids, disk]}
    Event:
      description: Any number of outputs, and then one result, whose own output is empty.
      oneOf:
        - allOf:
            - {$ref: "#/components/schemas/Output"}
            - {type: object, required: [type], properties: {type: {const: output}}}
        - {$ref: "#/components/schemas/Execution"}
