"""Every route, by what it takes to use it. The walk fails on a route that is not here."""

PAGES = {
    "anyone": """
        healthz metrics api:openapi-view api:openapi-json api:api-root api:unknown
        sign_in:setup sign_in:form accounts:forgot_password accounts:open_reset accounts:new_password
        sign_in:oidc_start sign_in:oidc_callback teams:open_invitation teams:accept_invitation
    """,
    "a link": """
        shared:detail shared:kernel shared:report_json shared:hotspots_csv shared:hotspots shared:tabs shared:what_if
        shared:perfetto shared:timeline_outline shared:timeline_window shared:timeline_event shared:timeline_search
    """,
    "an account": """
        home accounts:sign_out accounts:account accounts:password sign_in:oidc_unlink history:compare
        projects:list projects:new runs:search teams:list teams:new tokens:list workers:list
    """,
    "read": """
        history:benchmark history:verdict history:kernel project tour
        runs:detail runs:kernel runs:report_json runs:hotspots_csv runs:hotspots runs:tabs runs:what_if runs:progress
        submissions:list submissions:detail submissions:progress submissions:log submissions:file
        submissions:leaderboard sweeps:detail teams:detail
        runs:perfetto runs:timeline_outline runs:timeline_window runs:timeline_event runs:timeline_search
        briefs:task trials:card trials:record trials:script tuning:download
    """,
    "write": """
        history:settings history:accept history:mark projects:edit
        runs:upload runs:edit runs:analyze_again runs:delete runs:files runs:remove_file runs:links runs:revoke_link
        runs:split sweeps:new sweeps:edit sweeps:delete
    """,
    "submit": """
        submissions:new submissions:cancel submissions:delete submissions:rerun submissions:move_to_cpu
        trials:try trials:optimize
    """,
    "admin": """
        alerts:list alerts:new alerts:channel alerts:edit alerts:delete alerts:test alerts:enable alerts:disable
        alerts:rotate_secret alerts:delivery alerts:resend projects:delete runs:file
        teams:rename teams:invite teams:change_member teams:remove_member teams:revoke_invitation tokens:revoke
        workers:connect
    """,
}

API = {
    "a token": """
        GET /me
    """,
    "read": """
        GET /projects, GET /projects/{project_id}, GET /projects/{project_id}/runs
        GET /runs, GET /runs/{run_id}, GET /runs/{run_id}/report, GET /runs/{run_id}/hotspots.csv
        GET /runs/{run_id}/kernels/{kernel_id}, POST /runs/{run_id}/what-if
        GET /runs/{run_id}/files
        GET /runs/{run_id}/verdict, GET /runs/{run_id}/comparison, GET /regressions
        GET /projects/{project_id}/benchmarks, GET /benchmarks/{benchmark_id}, GET /benchmarks/{benchmark_id}/verdicts
        GET /projects/{project_id}/kernels/{kernel_id}/totals
        GET /projects/{project_id}/sweeps, GET /sweeps/{sweep_id}, GET /sweeps/{sweep_id}/results
        GET /projects/{project_id}/submissions, GET /submissions/{submission_id}, GET /submissions/{submission_id}/log
        GET /submissions/{submission_id}/files, GET /submissions/{submission_id}/files/{file_id}
        GET /projects/{project_id}/leaderboards, GET /projects/{project_id}/fast-p, GET /workers
        GET /runs/{run_id}/brief, GET /runs/{run_id}/kernels/{kernel_id}/brief, GET /submissions/{submission_id}/brief
        GET /runs/{run_id}/kernels/{kernel_id}/task, GET /submissions/{submission_id}/tuned-file
        GET /runs/{run_id}/trace.json.gz, GET /trials, GET /trial-tallies
        GET /teams/{team_id}, GET /members, GET /tokens
    """,
    "write": """
        POST /tokens, POST /projects, PATCH /projects/{project_id}
        POST /projects/{project_id}/runs, POST /projects/{project_id}/upload-checks
        PATCH /runs/{run_id}, DELETE /runs/{run_id}, POST /runs/{run_id}/analyses
        POST /runs/{run_id}/files, DELETE /runs/{run_id}/files/{file_id}
        GET /runs/{run_id}/share-links, POST /runs/{run_id}/share-links, DELETE /runs/{run_id}/share-links/{link_id}
        PATCH /runs/{run_id}/verdict, PATCH /benchmarks/{benchmark_id}, POST /regressions/{regression_id}/accept
        POST /projects/{project_id}/sweeps, PATCH /sweeps/{sweep_id}, DELETE /sweeps/{sweep_id}
    """,
    "submit": """
        POST /projects/{project_id}/submissions, DELETE /submissions/{submission_id}
        POST /submissions/{submission_id}/cancellations, POST /submissions/{submission_id}/reruns
        POST /runs/{run_id}/trials, POST /runs/{run_id}/optimizations
    """,
    "admin": """
        DELETE /projects/{project_id}, PATCH /teams/{team_id}, PATCH /members/{member_id}, DELETE /members/{member_id}
        GET /invitations, POST /invitations, DELETE /invitations/{invitation_id}, DELETE /tokens/{token_id}
        GET /channels, POST /channels, GET /channels/{channel_id}, PATCH /channels/{channel_id}
        DELETE /channels/{channel_id}, POST /channels/{channel_id}/test, POST /channels/{channel_id}/rotate-secret
        GET /deliveries, GET /deliveries/{delivery_id}, POST /deliveries/{delivery_id}/resend
    """,
    "read and admin": """
        GET /runs/{run_id}/files/{file_id}
    """,
    "worker": """
        PUT /workers/{worker_id}, POST /workers/{worker_id}/leases, POST /leases/{lease_id}/candidates
        POST /leases/{lease_id}/renewals, GET /leases/{lease_id}/files/{file_id}, POST /leases/{lease_id}/results
    """,
}
