"Opens the window in place of Scratch's, and runs the world. After each cycle the file 'state' says where things are on the screen and what they show."
| browser state last file widgets |
Smalltalk fullScreenMode: true.
(Delay forMilliseconds: 300) wait.
World restoreDisplay.
World submorphs do: [:each | each delete].
World color: Color white.
World doOneCycle.
browser := VMScope browse.
[true] whileTrue:
	[World doOneCycle.
	state := String streamContents:
		[:stream |
		widgets := OrderedCollection new.
		(browser instVarNamed: 'window') allMorphsDo:
			[:each | (each isKindOf: PluggableButtonMorph) ifTrue: [widgets add: {each label. each. ''}]].
		#('expressionField' 'pathField' 'patternField') do:
			[:name | widgets add: {name. browser instVarNamed: name. ''}].
		#('listPane' 'regionPane' 'listingPane' 'histogramPane') do:
			[:name |
			file := browser instVarNamed: name.
			widgets add: {name. file. file table isNil ifTrue: [''] ifFalse: [file table printString]}].
		widgets add: {'status'. World. browser status}.
		widgets do:
			[:each |
			stream nextPutAll: '@@'; nextPutAll: each first; cr.
			{(each at: 2) left. (each at: 2) top. (each at: 2) right. (each at: 2) bottom} do: [:edge | stream print: edge; space].
			stream cr; nextPutAll: each last; cr]].
	state = last ifFalse:
		[file := FileStream fileNamed: (Smalltalk getSystemAttribute: 4) , '.new'.
		file nextPutAll: state; close.
		FileDirectory default deleteFileNamed: (Smalltalk getSystemAttribute: 4) , '.state'.
		FileDirectory default rename: (Smalltalk getSystemAttribute: 4) , '.new' toBe: (Smalltalk getSystemAttribute: 4) , '.state'.
		last := state]]
