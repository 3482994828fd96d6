// Lists and calls every tool of `towline mcp` with someone else's client.
//
//   node mcp-clients.js sdk|langchain stdio COMMAND ARG...
//   node mcp-clients.js sdk|langchain http URL TOKEN
//
// The folder must hold a picture named dot.png.
import assert from 'node:assert/strict'

const [library, transport, first, ...rest] = process.argv.slice(2)
const stdio = { command: first, args: rest, env: { ...process.env } }
const headers = { Authorization: `Bearer ${rest[0]}` }

async function sdk() {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js')
  const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js')
  const { StreamableHTTPClientTransport } = await import('@modelcontextprotocol/sdk/client/streamableHttp.js')
  const client = new Client({ name: 'test', version: '1' })
  await client.connect(
    transport === 'stdio'
      ? new StdioClientTransport(stdio)
      : new StreamableHTTPClientTransport(new URL(first), { requestInit: { headers } }),
  )
  const { tools } = await client.listTools()
  const hints = Object.fromEntries(tools.map((tool) => [tool.name, tool.annotations]))
  assert.ok(hints.read_file.readOnlyHint && hints.write_file.destructiveHint && hints.shell_exec.openWorldHint)
  assert.ok((await client.callTool({ name: 'read_file', arguments: { path: 'absent' } })).isError)
  const call = async (name, args, options) => (await client.callTool({ name, arguments: args }, undefined, options)).content

  // Progress carries the command's output, and canceling the call ends the command.
  const abort = new AbortController()
  let pid
  const onprogress = ({ message }) => (pid ??= message.match(/^pid (\d+)/)?.[1]) && abort.abort()
  await assert.rejects(call('shell_exec', { cmd: 'echo pid $$; exec sleep 600', timeout: 600 }, { signal: abort.signal, onprogress }))
  assert.ok(pid)
  assert.match((await call('shell_exec', { cmd: `while kill -0 ${pid} 2>&-; do sleep 0.01; done` }))[0].text, /exit code 0/)

  return { names: tools.map((tool) => tool.name), call, close: () => client.close() }
}

async function langchain() {
  const { MultiServerMCPClient } = await import('@langchain/mcp-adapters')
  const towline = transport === 'stdio' ? { transport, ...stdio } : { transport, url: first, headers }
  const client = new MultiServerMCPClient({ mcpServers: { towline }, prefixToolNameWithServerName: false })
  const tools = await client.getTools()
  async function call(name, args) {
    const { content } = await tools.find((tool) => tool.name === name).invoke({ type: 'tool_call', id: 'call_0', name, args })
    return typeof content === 'string' ? [{ text: content }] : content
  }
  return { names: tools.map((tool) => tool.name), call, close: () => client.close() }
}

const client = await { sdk, langchain }[library]()
const called = new Set()
async function sees(name, args, pattern) {
  called.add(name)
  const [{ text }] = await client.call(name, args)
  assert.match(text, pattern)
  return text.match(pattern)[1]
}

await sees('write_file', { path: 'src/a.txt', content: 'one\n' }, /Wrote 4 bytes/)
const commit = await sees('edit_file', { path: 'src/a.txt', old: 'one', new: 'two' }, /commit (\S+): src\/a.txt/)
await sees('read_file', { path: 'src/a.txt' }, /1\ttwo/)
await sees('list_dir', { depth: 2 }, /src\/a.txt \(4 bytes\)/)
await sees('glob', { pattern: '**/*.txt' }, /^src\/a.txt$/)
await sees('grep', { pattern: 't.o' }, /^src\/a.txt:1:two$/)
await sees('changes_list', {}, new RegExp(commit))
await sees('changes_diff', { commit }, /-one\n\+two/)
await sees('changes_undo', { commit }, /Undone/)
await sees('read_files', { paths: ['src/a.txt', 'absent'] }, /1\tone\n==> absent <==\nError/)
// The picture comes last, after any instructions that were not known at the start.
assert.match(JSON.stringify((await client.call('read_file', { path: 'dot.png' })).slice(1).at(-1)), /iVBORw0KGgo/)

const shell = await sees('shell_open', {}, /"(.+)"/)
await sees('shell_exec', { cmd: 'cd src', shell }, /exit code 0/)
await sees('shell_exec', { cmd: 'cat a.txt; false', shell }, /^one\n\[exit code 1\]/)

const name = await sees('process_start', { cmd: 'echo ready; exec cat' }, /process "(.+?)"/)
const cursor = await sees('process_read', { process: name, wait: 50 }, /ready\n.*cursor "(.+?)"/)
await sees('process_write', { process: name, input: 'ping\n' }, /Sent 5 bytes/)
await sees('process_read', { process: name, cursor, wait: 50 }, /^ping\n/)
await sees('process_list', {}, /\(running\): echo ready/)
await sees('process_stop', { process: name }, /Sent TERM/)
// Nobody attends this daemon. One client throws a tool's error, and the other returns it.
called.add('request_access')
const refusal = await client.call('request_access', { port: 80, reason: 'to test' }).then(([{ text }]) => text, String)
assert.match(refusal, /takes no requests/)

assert.deepEqual([...called].sort(), client.names.sort())
await client.close()
console.log(`called ${called.size} tools`)
