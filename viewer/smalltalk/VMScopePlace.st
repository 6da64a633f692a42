VMScopePlace comment: 'I am what a VMScopeBrowser shows at one moment: the query of each pane. I never change, so back and forward only have to keep me.'!

!VMScopePlace class methodsFor: 'queries'!
view: aName like: aQuery
	"Answer the query for another view of the same code, under the same filters."

	| kept |
	kept := (aQuery findTokens: '?&') asArray allButFirst reject:
		[:each | #('at' 'fold' 'start' 'end') includes: (each copyUpTo: $=)].
	^ self query: aName with: kept asSortedCollection
!
query: aQuery with: parameters
	^ parameters inject: aQuery into:
		[:query :each | query , ((query includes: $?) ifTrue: ['&'] ifFalse: ['?']) , each]
! !

!VMScopePlace methodsFor: 'accessing'!
list
	^ list ifNil: ['code']
!
selection
	"Answer the key of the chosen row of the list, or nil."

	^ selection
!
histogram
	^ histogram ifNil: ['histogram']
!
listing
	"Answer nil until some code has been chosen."

	^ listing
!
regions
	^ listing isNil ifTrue: [nil] ifFalse: [self class view: 'regions' like: listing]
! !

!VMScopePlace methodsFor: 'moving'!
following: aKey
	"Answer the place where the key of a row leads. Its view decides which pane shows it."

	| view |
	view := aKey copyUpTo: $?.
	view = 'histogram' ifTrue: [^ self copy setHistogram: aKey].
	view = 'instructions' ifTrue: [^ self copy setListing: aKey].
	^ self copy setList: aKey
!
choosing: aKey
	"The same, for a row of the list."

	^ (self following: aKey) setSelection: aKey
!
zoomedFrom: start to: end
	^ self following: (self class
		query: (self class view: 'histogram' like: self histogram)
		with: {'start=' , start printString. 'end=' , end printString})
!
isSameAs: aPlace
	^ self list = aPlace list and: [self histogram = aPlace histogram and: [listing = aPlace listing]]
! !

!VMScopePlace methodsFor: 'private'!
setList: aQuery
	list := aQuery
!
setSelection: aKey
	selection := aKey
!
setHistogram: aQuery
	histogram := aQuery
!
setListing: aQuery
	| whole |
	whole := self class view: 'histogram' like: aQuery.
	whole = (self class view: 'histogram' like: self histogram) ifFalse: [histogram := whole].
	listing := aQuery
! !

