# `.Values` in every case.
text: hello world
empty: ""
accents: "é🚀ñ"
lines: "a\nb\n"
"yes": true
"no": false
zero: 0
one: 1
half: 0.5
million: 1000000
negative: -3
nothing: null
list: [a, 1, true, null, [b], {k: v}]
texts: [b, a, c, a]
numbers: [3, 1, 2]
none: []
map: {b: 2, a: 1, nested: {x: z, list: [1, 2]}, nothing: null}
other: {a: "", c: 3, nested: {x: 0, w: false}}
blank: {}
