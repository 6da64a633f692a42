"Profiles the image's own decompiler and compiler, sorting and large integers."
| profile |
profile := VMScope spyOn:
	[10 timesRepeat:
		[String selectors do: [:each | (String decompilerClass new decompile: each in: String) decompileString].
		((1 to: 20000) collect: [:each | (each * 7919 \\ 10007) printString]) asSortedCollection.
		400 factorial printString]].
Out print: profile; cr; print: (profile view: 'prologs?limit=5'); cr
