// Drives a daemon that was started with `towline up --plain`, using supabase-js alone.
//
//   SUPABASE_URL=… SUPABASE_KEY=… node client.js SESSION
//
// `towline up --plain --json` prints the three values. On a Supabase project the
// channel must be private, so give a user's token as SUPABASE_ACCESS_TOKEN too.
import { createClient } from '@supabase/supabase-js'
import ws from 'ws' // Node 22 and browsers have a WebSocket of their own

const { SUPABASE_URL: url, SUPABASE_KEY: key, SUPABASE_ACCESS_TOKEN: token } = process.env
const session = process.argv[2]
if (!url || !key || !session) {
  console.error('usage: SUPABASE_URL=… SUPABASE_KEY=… node client.js SESSION')
  process.exit(2)
}

const supabase = createClient(url, key, { accessToken: async () => token ?? key, realtime: { transport: ws } })
await supabase.realtime.setAuth()
const channel = supabase.channel(`sandbox:${session}`, { config: { private: Boolean(token) } })
const waiting = new Map()
channel.on('broadcast', { event: 'result' }, ({ payload }) => waiting.get(payload.id)?.(payload))
await new Promise((joined, failed) =>
  channel.subscribe((status, error) => (status === 'SUBSCRIBED' ? joined() : failed(error ?? new Error(status)))),
)

// A broadcast can be lost, so repeat the request until its result comes. The daemon runs each id once.
async function call(request, attempts = 30) {
  const payload = { id: crypto.randomUUID(), ...request }
  try {
    for (let i = 0; i < attempts; i++) {
      const result = await new Promise((resolve) => {
        waiting.set(payload.id, resolve)
        channel.send({ type: 'broadcast', event: 'request', payload })
        setTimeout(resolve, 5000).unref()
      })
      if (result?.ok) return result
      if (result) throw new Error(`${result.error}: ${result.message}`)
    }
    throw new Error('the daemon does not answer; is `towline up --plain` running?')
  } finally {
    waiting.delete(payload.id)
  }
}

await call({ type: 'fs.write', path: 'hello.sh', content: 'echo "Hello from $(uname)"\n' })
const { stdout } = await call({ type: 'shell.exec', cmd: 'sh hello.sh', timeout: 30 })
process.stdout.write(stdout)
const { entries } = await call({ type: 'fs.list', path: '/workspace' })
console.log('The folder holds:', entries.map((entry) => entry.name).join(', '))

await supabase.removeAllChannels()
await supabase.realtime.disconnect()
