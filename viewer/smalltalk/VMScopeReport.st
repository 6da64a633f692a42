VMScopeReport comment: 'I write a profile as text, in the sections that the VMProfiler of Cog has, and one for methods and their senders.'!

!VMScopeReport methodsFor: 'writing'!
write: aProfile on: aStream
	profile := aProfile.
	stream := aStream.
	categories := profile categories.
	self writeHeader.
	categories isEmpty ifFalse: [self writeTotals; writeMethods; writeCode].
	profile statistics notNil ifTrue: [self writeStatistics].
	categories notes isEmpty ifFalse: [self endLine].
	(categories select: [:row | false]) printOn: stream options: 'layout=record&title=0'	"only the notes"
! !

!VMScopeReport methodsFor: 'sections'!
writeHeader
	| info |
	info := profile info.
	self line: ((info at: #vm) ifNil: [(info at: #command) ifNil: ['No program']]).
	stream print: (info at: #samples); nextPutAll: ' samples in ';
		nextPutAll: (self decimal: (info at: #'elapsed_seconds') places: 2); nextPutAll: ' s, with ';
		nextPutAll: (self decimal: (info at: #'cpu_seconds') places: 2); nextPutAll: ' s of CPU time'.
	(info at: #'rate_reached') notNil ifTrue:
		[stream nextPutAll: '; '; print: (info at: #'rate_reached') rounded; nextPutAll: ' Hz of ';
			print: (info at: #rate); nextPutAll: ' asked for, in '; nextPutAll: (info at: #mode); nextPutAll: ' mode'].
	self endLine
!
writeTotals
	self
		table: 'Totals'
		columns: #('self_percent' percent 'samples' count 'name' text)
		rows: (categories rows collect: [:row | {row percent. row samples. self describe: row name}])
!
writeMethods
	| rows title |
	rows := profile methods rows select: [:row | row samples > 0].
	title := profile isOfSmalltalk
		ifTrue: ['Methods, known for ' , (self decimal: profile methodsPercent places: 1) , '% of the time']
		ifFalse: ['Functions'].
	self section: title amounts: (rows collect: [:row | {row percent. row samples. row name}]) share: 100.0.
	self writeSendersOf: (rows select: [:row | row percent >= 2 and: [(row name beginsWith: '(') not]])
!
writeSendersOf: methods
	"The time of each of the hottest methods, divided among those that sent to it."

	| rows |
	rows := OrderedCollection new.
	(methods copyFrom: 1 to: (methods size min: 5)) do:
		[:method |
		rows add: {method percent. method samples. method name}.
		((profile view: (method at: #'callers_key')) rows asSortedCollection: [:a :b | a percent >= b percent]) do:
			[:sender | sender percent >= 0.5 ifTrue: [rows add: {sender percent. sender samples. '  from ' , sender name}]]].
	rows isEmpty ifTrue: [^ self].
	self
		table: (profile isOfSmalltalk ifTrue: ['Senders'] ifFalse: ['Callers'])
		columns: #('of_all_percent' percent 'samples' count 'name' text)
		rows: rows asArray
!
writeCode
	self writeCategories: #('jit') title: 'Generated code'.
	self writeRanges.
	self writeCategories: #('interpreter') title: 'VM: interpreter'.
	self writeCategories: #('gc') title: 'VM: garbage collector'.
	self writeCategories: #('compiler') title: 'VM: compiler'.
	self writeCategories: #('runtime') title: 'VM: primitives and plugins'.
	(self shareOf: #('native' 'system' 'unknown')) >= 1
		ifTrue: [self writeCategories: #('native' 'system' 'unknown') title: 'The rest: libraries and system calls']
!
writeCategories: names title: aString
	| rows share |
	rows := SortedCollection sortBlock: [:a :b | (a at: 1) >= (b at: 1)].
	names do:
		[:name |
		share := self shareOf: {name}.
		(profile view: 'code?category=' , name) rows do:
			[:row | row samples > 0 ifTrue:
				[rows add: {row percent * share / 100. row samples. row name}]]].
	rows isEmpty ifTrue: [^ self].
	share := self shareOf: names.
	self section: aString , ', ' , (self decimal: share places: 1) , '% of the time' amounts: rows share: share
!
writeRanges
	"The prolog and the bytecode ranges of the hottest generated code. A view's shares are of what its filter leaves, and a region's of its code."

	| share regions |
	(profile view: 'code?category=jit&limit=3') rows do:
		[:row |
		(row samples > 10 and: [row key notNil and: [row name ~= '(unknown)']]) ifTrue:
			[share := row percent * (self shareOf: #('jit')) / 100.
			regions := (VMScopeListing of: profile key: row key)
				regionsFrom: (profile view: (VMScopeTable view: 'regions' like: row key)).
			self
				table: 'Regions of ' , row name , ', ' , (self decimal: share places: 1) , '% of the time'
				columns: #('section_percent' percent 'of_all_percent' percent 'samples' count 'name' text 'source' text)
				rows: ((regions rows select: [:each | each samples > 0])
					collect: [:each | {each percent. each percent * share / 100. each samples. each name. each at: #source}])]]
!
writeStatistics
	| grown |
	grown := profile statistics.
	grown size < 11 ifTrue: [^ self].
	self heading: 'Memory'; line: '  the heap grew by ' , (grown at: 3) printString , ' bytes'.
	self heading: 'Garbage collections'; count: 'full' at: 7; count: 'incremental' at: 9.
	self line: '  tenures: ' , (grown at: 11) printString.
	self hasCogStatistics ifFalse: [^ self].
	self heading: 'Compiled code'; count: 'compactions' at: 62.
	self heading: 'Events'.
	#('process switches' 'polls for input' 'forced interrupt checks' 'checks for events' 'stack overflows' 'stack page divorces')
		with: (56 to: 61)
		do: [:label :index | self line: '  ' , label , ': ' , (grown at: index) printString]
! !

!VMScopeReport methodsFor: 'private'!
heading: aString
	self endLine; line: aString
!
line: aString
	stream nextPutAll: aString.
	self endLine
!
endLine
	stream nextPut: VMScope dialect lineEnd
!
describe: category
	category = 'runtime' ifTrue: [^ profile isOfSmalltalk ifTrue: ['primitives and plugins'] ifFalse: [category]].
	category = 'native' ifTrue: [^ 'libraries'].
	category = 'jit' ifTrue: [^ 'generated code'].
	category = 'gc' ifTrue: [^ 'garbage collector'].
	category = 'system' ifTrue: [^ 'system calls'].
	^ category
!
shareOf: names
	^ categories rows inject: 0.0 into:
		[:sum :row | (names includes: row name) ifTrue: [sum + row percent] ifFalse: [sum]]
!
section: title amounts: amounts share: share
	"Each amount is {percent of all. samples. name}, largest first. The small ones become one row."

	| rows rest sum |
	rows := OrderedCollection new.
	rest := OrderedCollection new.
	amounts do: [:each | (rows size < 15 and: [each first > 0.01]) ifTrue: [rows add: each] ifFalse: [rest add: each]].
	rest isEmpty ifFalse:
		[rows add:
			{rest inject: 0.0 into: [:total :each | total + each first].
			rest inject: 0 into: [:total :each | total + (each at: 2)].
			'(' , rest size printString , ' more)'}].
	sum := 0.0.
	self
		table: title
		columns: #('section_percent' percent 'of_all_percent' percent 'samples' count 'cumulative_percent' percent 'name' text)
		rows: (rows asArray collect:
			[:each |
			sum := sum + each first.
			{each first * 100 / share. each first. each at: 2. sum * 100 / share. each last}])
!
table: title columns: namesAndStyles rows: rows
	| odd parts |
	odd := 1 to: namesAndStyles size by: 2.
	parts := {title.
		odd collect: [:index | namesAndStyles at: index].
		odd collect: [:index | namesAndStyles at: index + 1].
		#().
		rows collect: [:row | row collect: [:cell | VMScopePrimitives encode: cell]]}.
	self endLine.
	(VMScopeTable on: parts profile: profile) printOn: stream options: 'width=120'
!
count: label at: index
	"The next parameter is the time that they took, in a unit on which interpreters disagree."

	stream nextPutAll: '  '; nextPutAll: label; nextPutAll: ': '; print: (profile statistics at: index).
	self hasCogStatistics ifTrue: [stream nextPutAll: ', in '; print: (profile statistics at: index + 1); nextPutAll: ' ms'].
	self endLine
!
hasCogStatistics
	^ (profile statistics at: 63 ifAbsent: [nil]) notNil
!
decimal: aNumber places: places
	^ self class decimal: aNumber places: places
! !

!VMScopeReport class methodsFor: 'printing'!
decimal: aNumber places: places
	| scale scaled |
	scale := 10 raisedToInteger: places.
	scaled := ((aNumber ifNil: [0]) * scale) rounded.
	^ (scaled // scale) printString , '.' , (scaled \\ scale + scale) printString allButFirst
! !

