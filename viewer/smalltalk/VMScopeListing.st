VMScopeListing comment: 'I am the instructions of one piece of code, under the bytecodes that they were made from. If the code is of a method that this image has, I add its source: the line of each range of bytecodes, and the expression with which the range ends.'!

!VMScopeListing class methodsFor: 'instance creation'!
of: aProfile key: aQuery
	"aQuery is one for the view 'instructions' or 'mixed'."

	| filters mixed |
	filters := aQuery copyFrom: (aQuery copyUpTo: $?) size + 1 to: aQuery size.
	mixed := aProfile view: 'mixed' , filters.
	(mixed rows detect: [:row | #('bytecode' 'ir') includes: (row at: #kind)] ifNone: [nil]) isNil
		ifTrue: [^ self new setTable: (aProfile view: 'instructions' , filters)].	"It has no note about the lack."
	^ self new setTable: mixed
!
takes: aQuery
	^ #('instructions' 'mixed') includes: (aQuery copyUpTo: $?)
! !

!VMScopeListing methodsFor: 'accessing'!
table
	^ table
		rows: (Array streamContents: [:stream | parts do: [:part | part last do: [:each | stream nextPut: each]]])
		title: table title
!
regionAt: offset
	"Answer a table of the region that begins there."

	| part |
	part := self partAt: offset.
	^ table rows: part last title: table title , '. Of that, ' , (part at: 2)
!
regionsFrom: aTable
	"Answer that view 'regions', with the expression that ends each if the source is known."

	source isNil ifTrue: [^ aTable].
	^ aTable withColumn: #source collect: [:row | (self partAt: (row at: #offset)) at: 3]
! !

!VMScopeListing methodsFor: 'private'!
setTable: aTable
	"Each part is a region: {its offset. its name. its expression. the cells of its rows}."

	| rows bytecodes |
	table := aTable.
	bytecodes := table rows select: [:row | (row at: #kind) = 'bytecode'].
	(bytecodes isEmpty not and: [table profile isOfSmalltalk]) ifTrue:
		[source := VMScopeSource ofCode: (bytecodes first at: #code) bytecodes: (bytecodes collect: [:row | row name])].
	parts := OrderedCollection new.
	rows := OrderedCollection new.
	table rows do:
		[:row |
		((row at: #kind) = 'region' and: [rows isEmpty not]) ifTrue:
			[self addPart: rows.
			rows := OrderedCollection new].
		rows add: row].
	rows isEmpty ifFalse: [self addPart: rows]
!
addPart: rows
	| instruction last range expression line cells |
	instruction := rows detect: [:row | (row at: #kind) = 'instruction'] ifNone: [rows first].
	cells := (rows collect: [:row | row cells]) asOrderedCollection.
	last := rows findLast: [:row | (row at: #kind) = 'bytecode'].
	(source notNil and: [last > 0 and: [rows first name beginsWith: 'bytecode']]) ifTrue:
		[range := source rangeOf: (rows at: last) name].
	range notNil ifTrue:
		[expression := source expressionAt: range.
		cells at: last put: (self cellsOfKind: 'bytecode' text: (rows at: last) name , '    "' , expression , '"').
		line := source lineAt: range.
		line = shownLine ifFalse:
			[shownLine := line.
			cells := (cells copyFrom: 1 to: 1)
				add: (self cellsOfKind: 'source' text: shownLine);
				addAll: (cells copyFrom: 2 to: cells size);
				yourself]].
	parts add: {instruction at: #offset. rows first name. expression. cells asArray}
!
partAt: offset
	^ parts detect: [:each | each first = offset] ifNone: [{offset. 'nothing'. nil. #()}]
!
cellsOfKind: kind text: aString
	^ table columns collect:
		[:name | name == #kind ifTrue: [kind] ifFalse: [name == #text ifTrue: [VMScopePrimitives encode: aString]]]
! !

